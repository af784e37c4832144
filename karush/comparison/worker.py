"""The worker process. It reads pickled tasks on its input and writes messages on its output.

It starts as a program of its own, so the user's script is never imported a second time.
"""

import faulthandler
import os
import pickle
import queue
import threading
from contextlib import suppress
from typing import Any, BinaryIO

import psutil

SETUP_TIMEOUT_SECONDS = 600.0  # for what is not timed: start-up, compilation and the certificate
ORPHAN_TIMEOUT_SECONDS = 15.0  # past the time limit, by which a live supervisor has stopped the run


def get_setup_timeout(time_limit: float) -> float:
    return SETUP_TIMEOUT_SECONDS + 10 * time_limit


def forward_messages(stream: BinaryIO, messages: queue.SimpleQueue[Any]) -> None:
    """Put each message in the queue, and None once the stream is closed."""
    with suppress(EOFError, OSError, pickle.UnpicklingError), stream:
        while True:
            messages.put(pickle.load(stream))
    messages.put(None)


def kill_children(process: psutil.Process) -> None:
    with suppress(psutil.Error):
        for child in process.children(recursive=True):
            with suppress(psutil.Error):
                child.kill()


def main() -> None:
    source = os.fdopen(os.dup(0), "rb")
    sink = os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # what a solver prints must not corrupt the messages
    messages: queue.SimpleQueue[Any] = queue.SimpleQueue()
    lock = threading.Lock()
    task: Any = None

    def receive_messages() -> None:
        forward_messages(source, messages)
        kill_children(psutil.Process())
        os._exit(0)  # the study has ended, or was killed

    def send_message(kind: str, value: object) -> None:
        with lock:
            # A solver that holds the interpreter lock blocks `receive_messages` in an orphaned worker.
            if kind == "start":
                faulthandler.dump_traceback_later(
                    task.settings.time_limit + ORPHAN_TIMEOUT_SECONDS, exit=True
                )
            else:
                faulthandler.cancel_dump_traceback_later()
            sink.write(pickle.dumps((kind, value)))
            sink.flush()

    from karush.comparison.measurement import BenchmarkRunner

    threading.Thread(target=receive_messages, daemon=True).start()
    runner = BenchmarkRunner(send_message)
    data = b""
    send_message("ready", None)
    while message := messages.get():
        task, new_data = message
        data = new_data or data
        send_message("row", runner.measure_task(task, data))


if __name__ == "__main__":
    main()
