"""The progress display: one line on stderr, shown in terminals and notebooks only."""

import sys


class ProgressLine:
    """A line that each update overwrites, and that `clear` erases."""

    def __init__(self) -> None:
        self._width = 0

    def update(self, text: str) -> None:
        if _is_interactive():
            print("\r" + text.ljust(self._width), end="\r", file=sys.stderr, flush=True)
            self._width = len(text)

    def clear(self) -> None:
        if self._width:
            self.update("")


def _is_interactive() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
