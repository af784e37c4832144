"""Values as text, for error messages and printed results."""

import numpy as np

MAX_PRINTED_ENTRIES = 8


def format_value(value: object) -> str:
    """A value as it is printed: seven digits, and only the start of a long list."""
    if value is None:
        return ""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, float | np.floating):
        return f"{value + 0.0:.7g}"
    if isinstance(value, list | tuple | np.ndarray):
        more = f", ... {len(value)} in all" if len(value) > MAX_PRINTED_ENTRIES else ""
        return "[" + ", ".join(format_value(entry) for entry in value[:MAX_PRINTED_ENTRIES]) + more + "]"
    return str(value)
