import signal
import socket
import subprocess
from http.client import HTTPConnection
from urllib.parse import urlsplit

import psutil
import pytest

import karush as ks
from benchmarks.explorer_hosts import TIMEOUT_SECONDS, run_server
from karush.cli import main

HANDSHAKE = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA==",
}


def get_status(port, path, headers):
    connection = HTTPConnection("127.0.0.1", port, timeout=TIMEOUT_SECONDS)
    connection.request("GET", path, headers=headers)
    status = connection.getresponse().status
    connection.close()
    return status


@pytest.mark.slow
def test_the_server_checks_token_host_and_origin_and_stops_on_ctrl_c():
    with run_server(stderr=subprocess.PIPE) as (process, url):
        address = urlsplit(url)
        port = address.port
        sockets = psutil.Process(process.pid).net_connections()
        assert [entry.laddr for entry in sockets if entry.status == "LISTEN"] == [("127.0.0.1", port)]
        for path, headers, expected in [("/", {}, 200), ("/socket", HANDSHAKE, 101)]:
            assert get_status(port, f"{path}?{address.query}", headers) == expected
            for query in ("", "token=wrong", "token=%C3%A9"):
                assert get_status(port, f"{path}?{query}", headers) == 403
            assert get_status(port, f"{path}?{address.query}", headers | {"Host": "other.test"}) == 403
        for origin, expected in [(f"http://127.0.0.1:{port}", 101), ("http://other.test", 403)]:
            assert get_status(port, f"/socket?{address.query}", HANDSHAKE | {"Origin": origin}) == expected
        process.send_signal(signal.SIGINT)
        assert process.wait(TIMEOUT_SECONDS) == 130
        assert "Traceback" not in process.stderr.read()


def test_a_port_in_use_is_named():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        with pytest.raises(OSError, match=f"port {port}"):
            ks.explore().show(port=port, open_browser=False)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--columns", "a,b"], "need DATA"),
        (["moons", "--columns", "x1,z"], "no column 'z'"),
        (["--port", "70000"], "port must be"),
    ],
)
def test_invalid_options_exit_with_2(arguments, message, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["explore", *arguments])
    assert message in capsys.readouterr().err
