"""Thread-safe suppression of warnings.

`warnings.catch_warnings` swaps one process-wide list, so two threads that overlap restore each other's
filters. Here one filter is inserted and removed in place, and it matches only in the threads that ask for it.
"""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar

_is_suppressing = ContextVar("is_suppressing", default=False)


class _ContextualCategory(type):
    def __subclasscheck__(cls, subclass: type) -> bool:
        return _is_suppressing.get()


class _SuppressedWarning(Warning, metaclass=_ContextualCategory):
    """The base class of every warning inside `suppress_warnings`, and of none outside it."""


_FILTER = ("ignore", None, _SuppressedWarning, None, 0)


@contextmanager
def suppress_warnings() -> Iterator[None]:
    """Ignore the warnings of the current thread, and leave `warnings.filters` as it was."""
    lock = warnings._lock  # type: ignore[attr-defined]
    get_filters = warnings._get_filters  # type: ignore[attr-defined]
    with lock:
        filters = get_filters()
        filters.insert(0, _FILTER)
    try:
        with _is_suppressing.set(True):
            yield
    finally:
        with lock:
            # Another thread's catch_warnings may have installed a copy of the list in the meantime.
            for owner in [filters] if get_filters() is filters else [filters, get_filters()]:
                with suppress(ValueError):
                    owner.remove(_FILTER)
