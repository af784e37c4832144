"""The `karush` command. It imports everything inside `main`, so that Ctrl-C during an import is handled."""

import os
import signal
import socket
import sys
import threading
import time

INTERRUPTED = 130
CLEANUP_TIMEOUT_SECONDS = 1.5


def main(arguments: list[str] | None = None) -> None:
    """Run a command and exit with its status. Without `arguments`, this is the process's entry point."""
    interrupted = threading.Event()
    try:
        if arguments is None:
            _start_watchdog(interrupted)
        from karush.cli.application import run_command

        run_command(sys.argv[1:] if arguments is None else arguments)
    except KeyboardInterrupt:
        interrupted.set()
    finally:
        if interrupted.is_set():  # whatever a library made of the KeyboardInterrupt, such as an ImportError
            sys.exit(INTERRUPTED)


def _start_watchdog(interrupted: threading.Event) -> None:
    """End the process soon after SIGINT, even if foreign code blocks or discards KeyboardInterrupt."""
    reader, writer = socket.socketpair()
    writer.setblocking(False)
    signal.set_wakeup_fd(writer.detach())

    def exit_after_sigint() -> None:
        while reader.recv(1) != bytes([signal.SIGINT]):
            pass
        interrupted.set()
        time.sleep(CLEANUP_TIMEOUT_SECONDS)
        os._exit(INTERRUPTED)

    threading.Thread(target=exit_after_sigint, name="karush_watchdog", daemon=True).start()
