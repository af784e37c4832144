"""Time and peak memory of one call, in a process of its own so that it can be stopped."""

import ctypes
import gc
import math
import multiprocessing
import re
import statistics
import time
import warnings
from dataclasses import dataclass
from pathlib import Path

MAX_REPEATS = 5
MAX_TOTAL_SECONDS = 2.0


@dataclass(frozen=True)
class Measurement:
    seconds: float = math.inf  # infinite if it was stopped or failed
    megabytes: float = math.nan
    result: object = None
    outcome: str = "stopped"

    def __str__(self):
        return self.outcome if self.seconds == math.inf else f"{self.seconds:.3g} s, {self.megabytes:.0f} MB"


def measure_call(call, warm_up, summary=lambda _: None, limit=600.0):
    """The best of a few runs of `call`, after `warm_up`. The result is `summary` of what it returned."""
    context = multiprocessing.get_context("fork")
    parent_pipe, child_pipe = context.Pipe()
    child = context.Process(target=_run_child, args=(call, warm_up, summary, child_pipe))
    child.start()
    child_pipe.close()
    try:
        parent_pipe.recv()  # warmed up
        return parent_pipe.recv() if parent_pipe.poll(limit) and parent_pipe.recv() else Measurement()
    except EOFError:
        return Measurement(outcome="failed")
    finally:
        child.kill()
        child.join()


def _run_child(call, warm_up, summary, pipe):
    warnings.simplefilter("ignore")
    warm_up()
    pipe.send(True)
    baseline = _reset_peak_memory()
    times = []
    while len(times) < MAX_REPEATS and sum(times) < MAX_TOTAL_SECONDS:
        result = None
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
        if len(times) == 1:
            pipe.send(True)
            megabytes = (_read_peak_memory() - baseline) / 1e6
    pipe.send(Measurement(min(times), megabytes, summary(result), "finished"))


def _reset_peak_memory():
    """Release freed memory and reset the peak of the warm-up. This needs Linux and glibc."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    return _read_peak_memory()


def _read_peak_memory():
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(title, *cells):
    print(f"\n### {title}\n")
    print_row(*cells)
    print("|" + "---|" * len(cells))


def format_ratios(ratios):
    return f"{statistics.geometric_mean(ratios):.1f}× (least {min(ratios):.2g}×)" if ratios else "not run"
