"""The time limit of a solve, its cancellation from another thread, and its progress reports."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from threading import Event
from typing import ClassVar, Protocol

from karush.core.errors import NotCertifiedError
from karush.core.parameters import positive

FIRST_REPORT_SECONDS = 2.0
REPORT_INTERVAL_SECONDS = 0.25

_active_deadline: ContextVar[Deadline] = ContextVar("active_deadline")
hard_deadline: ContextVar[Deadline] = ContextVar("hard_deadline")  # at which `parallel_map` raises
cancellation: ContextVar[Event] = ContextVar("cancellation")  # set for the threads of `parallel_map`


class ProgressDisplay(Protocol):
    def update(self, text: str) -> None: ...

    def clear(self) -> None: ...


class Deadline:
    """A time limit in seconds from now. Inside `with Deadline(limit):` it is the active deadline."""

    create_display: ClassVar[Callable[[], ProgressDisplay] | None] = None  # installed by karush.solvers
    max_iterations = math.inf  # which a subclass enforces; a compiled loop must stop there itself

    def __init__(self, limit: float | None = None) -> None:
        self.start = time.perf_counter()
        self.limit = math.inf if limit is None else limit
        self.iterations = 0
        self._next_report = FIRST_REPORT_SECONDS
        self._display: ProgressDisplay | None = None

    @property
    def elapsed(self) -> float:
        return time.perf_counter() - self.start

    @property
    def remaining(self) -> float:
        return self.limit - self.elapsed

    @property
    def expired(self) -> bool:
        return self.remaining <= 0

    def extend_by(self, seconds: float) -> Deadline:
        """A new deadline that expires `seconds` after this one."""
        return Deadline(self.remaining + seconds)

    def raise_if_expired(self) -> None:
        """Raise TimeoutError if no time remains."""
        raise_if_cancelled()
        if self.expired:
            raise TimeoutError(f"The time limit of {self.limit:g} s ran out.")

    def should_continue(self, stage: str, measure: str, value: float) -> bool:
        """Report the progress of an iteration, and return whether there is time for another."""
        raise_if_cancelled()
        elapsed = self.elapsed
        self.iterations += 1
        if elapsed >= self._next_report and Deadline.create_display:
            self._next_report = elapsed + REPORT_INTERVAL_SECONDS
            self._display = self._display or Deadline.create_display()
            self._display.update(f"karush: {stage}, {measure} {value:.3g}, {elapsed:.0f} s")
        return elapsed < self.limit

    def __enter__(self) -> Deadline:
        self._token = _active_deadline.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        _active_deadline.reset(self._token)
        del self._token  # which cannot be pickled
        if self._display:
            self._display.clear()


def get_active_deadline() -> Deadline:
    """The deadline of the innermost `with Deadline(...)` block, or an unlimited one."""
    return _active_deadline.get(None) or Deadline()


def raise_if_cancelled() -> None:
    """Poll for Ctrl-C, which Python raises in the main thread only, and for the hard deadline."""
    if (deadline := hard_deadline.get(None)) and deadline.expired:
        raise TimeoutError(f"A step exceeded its time limit of {deadline.limit:g} s.")
    if (event := cancellation.get(None)) and event.is_set():
        raise KeyboardInterrupt


@contextmanager
def enforce_time_limit(time_limit: float | None) -> Iterator[Deadline]:
    """Validate and activate a user's `time_limit`, and report its TimeoutError as NotCertifiedError."""
    limit = None if time_limit is None else positive("time_limit", time_limit, infinite=True)
    with Deadline(limit) as deadline:
        try:
            yield deadline
        except TimeoutError:
            if not deadline.expired:
                raise
            raise NotCertifiedError(f"No answer could be certified. {describe_timeout(deadline)}") from None


def describe_timeout(deadline: Deadline) -> str:
    return f"The time limit of {deadline.limit:g} s ran out. Raise it, or use fewer rows."
