"""The local server: the page, and a WebSocket for its commands and frames."""

import asyncio
import secrets
import threading
import webbrowser
from contextlib import suppress

from tornado.httpserver import HTTPServer
from tornado.netutil import bind_sockets
from tornado.web import Application, HTTPError, RequestHandler
from tornado.websocket import WebSocketClosedError, WebSocketHandler

from karush.teaching.explorer.page import render_page
from karush.teaching.explorer.session import Session

LOOPBACK_ADDRESS = "127.0.0.1"
MAX_MESSAGE_BYTES = 4096


class AuthenticatedHandler(RequestHandler):
    """Refuses a request without the token, or for another host name, as after DNS rebinding."""

    def prepare(self) -> None:
        token = self.get_query_argument("token", "")
        has_token = secrets.compare_digest(token.encode(), self.settings["token"].encode())
        if not has_token or self.request.host_name not in (LOOPBACK_ADDRESS, "localhost"):
            raise HTTPError(403)

    def write_error(self, status_code: int, **_: object) -> None:
        self.set_header("Content-Type", "text/plain; charset=utf-8")
        self.finish(f"Error {status_code}. Open the address that karush printed, with its token.")


class PageHandler(AuthenticatedHandler):
    def get(self) -> None:
        self.set_header("Cache-Control", "no-store")
        self.set_header("X-Frame-Options", "DENY")
        self.finish(render_page())


class SocketHandler(AuthenticatedHandler, WebSocketHandler):
    """Tornado refuses a handshake whose Origin differs from its Host."""

    def open(self, *_: str, **__: str) -> None:
        self.set_nodelay(True)
        self.settings["session"].listeners.append(self._send_frame)

    def on_message(self, message: str | bytes) -> None:
        self.settings["session"].handle_message(message)

    def on_close(self) -> None:
        with suppress(ValueError):  # the handshake was refused
            self.settings["session"].listeners.remove(self._send_frame)

    def _send_frame(self, text: str) -> None:
        with suppress(WebSocketClosedError):
            # Retrieving the exception stops asyncio from logging a page that closes during the write.
            self.write_message(text).add_done_callback(lambda sent: sent.cancelled() or sent.exception())


async def serve_session(session: Session, port: int, open_browser: bool) -> None:
    """Print the address, and serve until cancelled."""
    token = secrets.token_urlsafe()
    application = Application(
        [("/", PageHandler), ("/socket", SocketHandler)],
        session=session,
        token=token,
        websocket_max_message_size=MAX_MESSAGE_BYTES,
        log_function=lambda _handler: None,  # the access log would repeat the token
    )
    try:
        sockets = bind_sockets(port, LOOPBACK_ADDRESS)
    except OSError as error:
        raise OSError(f"Cannot listen on port {port}: {error.strerror}. Choose another port.") from None
    server = HTTPServer(application, max_body_size=MAX_MESSAGE_BYTES)
    server.add_sockets(sockets)
    url = f"http://{LOOPBACK_ADDRESS}:{sockets[0].getsockname()[1]}/?token={token}"
    try:
        print(f"The explorer is at {url}\nPress Ctrl-C to stop it.", flush=True)
        if open_browser:  # in a thread, because some browsers return only when they exit
            threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
        await asyncio.Event().wait()
    finally:
        server.stop()
        session.listeners.clear()
