"""One pool of threads for the work that NumPy and numba do outside the interpreter lock."""

import math
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar, copy_context
from functools import cache
from itertools import pairwise

from threadpoolctl import ThreadpoolController

from karush.core.deadline import cancellation, raise_if_cancelled

MIN_PARALLEL_NANOSECONDS = 1e6  # nanoseconds of work; waking a thread for less loses time
SLICE_ALIGNMENT = 16  # rows; a multiple of the heights of BLAS's kernels
CANCELLATION_TIMEOUT_SECONDS = 1.0  # a thread that is compiling with numba stops only afterwards

_blas_lock = threading.Lock()
_thread_count = ContextVar("thread_count", default=0)  # inside `limit_blas_threads`, what BLAS had before


@cache
def _get_blas_controller() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (SciPy loads a BLAS of its own)

    return ThreadpoolController().select(user_api="blas")


@cache
def _get_pool(_process_id: int) -> ThreadPoolExecutor:
    """Keyed by process, because a forked child inherits a pool without its threads."""
    return ThreadPoolExecutor(thread_name_prefix="karush")


def _get_blas_thread_counts() -> set[int]:
    return {library.num_threads for library in _get_blas_controller().lib_controllers}


@contextmanager
def _set_blas_threads(count: int) -> Iterator[None]:
    """OpenBLAS obeys only the first thread to limit it, so only a call that took effect is undone."""
    with _blas_lock:
        limiter = None if _get_blas_thread_counts() <= {count} else _get_blas_controller().limit(limits=count)
        took_effect = limiter is not None and _get_blas_thread_counts() == {count}
    with limiter if limiter and took_effect else nullcontext():
        yield


@contextmanager
def limit_blas_threads() -> Iterator[int]:
    """Limit BLAS to one thread, since idle BLAS threads spin on the cores that ours need.

    Yields the number of threads that BLAS had, so OMP_NUM_THREADS and threadpoolctl limit ours too.
    """
    if count := _thread_count.get():
        yield count
        return
    count = min(_get_blas_thread_counts(), default=os.cpu_count() or 1)
    with _set_blas_threads(1), _thread_count.set(count):
        yield count


@contextmanager
def lend_blas_threads(nanoseconds: float) -> Iterator[None]:
    """Inside `limit_blas_threads`, give BLAS its threads back for one long call, unless ours are busy."""
    count = get_thread_count()
    should_lend = count > 1 and nanoseconds > 20 * MIN_PARALLEL_NANOSECONDS
    with _set_blas_threads(count) if should_lend else nullcontext():
        yield


def get_thread_count() -> int:
    """Inside `limit_blas_threads`, the number of threads that a `parallel_map` would use; otherwise 1."""
    return 1 if _is_in_parallel_map() else _thread_count.get() or 1


def _is_in_parallel_map() -> bool:
    return cancellation.get(None) is not None


def parallel_map[J, R](
    function: Callable[[J], R], jobs: Sequence[J], nanoseconds: float = math.inf
) -> list[R]:
    """[function(job) for job in jobs] on all threads. The caller works too, so Ctrl-C reaches it."""

    def run_job(job: J) -> R:
        raise_if_cancelled()
        return function(job)

    if len(jobs) < 2 or nanoseconds < MIN_PARALLEL_NANOSECONDS or _is_in_parallel_map():
        return [run_job(job) for job in jobs]
    results: dict[int, R] = {}
    queue = iter(range(len(jobs)))
    cancelled = threading.Event()

    def drain_queue() -> None:
        try:
            for index in queue:
                results[index] = run_job(jobs[index])
        finally:
            for _ in queue:  # after an error, leave the other threads nothing to start
                pass

    with limit_blas_threads() as count, cancellation.set(cancelled):
        pool = _get_pool(os.getpid())
        futures = [pool.submit(copy_context().run, drain_queue) for _ in range(min(count, len(jobs)) - 1)]
        try:
            drain_queue()
            for future in futures:
                if not future.cancel():
                    future.result()
        except BaseException:
            cancelled.set()
            wait([future for future in futures if not future.cancel()], CANCELLATION_TIMEOUT_SECONDS)
            raise
    return [results[index] for index in range(len(jobs))]


def is_only_active_thread() -> bool:
    """Whether every other Python thread is an idle one of karush's."""
    others = [thread for thread in threading.enumerate() if thread is not threading.current_thread()]
    return not _is_in_parallel_map() and all(thread.name.startswith("karush_") for thread in others)


def split_range(n: int, size: int) -> list[slice]:
    """range(n) in nearly equal slices of at most `size`."""
    count = max(1, -(-n // max(1, size)))
    return [slice(n * i // count, n * (i + 1) // count) for i in range(count)]


def split_for_threads(n: int, size: int, nanoseconds: float = math.inf) -> list[slice]:
    """range(n) in slices of about `size` at most, as many for each thread if `nanoseconds` repays threads.

    Slices start at multiples of SLICE_ALIGNMENT, so BLAS rounds each row alike for any number of threads.
    """
    group_count = -(-n // SLICE_ALIGNMENT)
    count = max(1, -(-group_count // max(1, size // SLICE_ALIGNMENT)))
    if nanoseconds > MIN_PARALLEL_NANOSECONDS:
        count = max(1, min(count + -count % get_thread_count(), group_count))
    starts = [group_count * i // count * SLICE_ALIGNMENT for i in range(count)]
    return [slice(start, stop) for start, stop in pairwise([*starts, n])]
