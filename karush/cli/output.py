"""What a command prints, and its exit status."""

import codecs
import io
import json
import os
import sys
import unicodedata
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

if TYPE_CHECKING:
    from karush.display.result import Result
    from karush.homotopy.result import Path as SolutionPath
    from karush.io import Dataset
    from karush.models.solution import Solution

YES = 0
NO = 1
BAD_INPUT = 2
INCONCLUSIVE = 3
SYMBOLS = "Σᵀ−·≤≥≠≈‖∞∘√⁄×±∂∇∈→⇒∝–—’✓✗′←↦∓●○"
ASCII_SYMBOLS = "Sum ' - * <= >= != ~= || inf * sqrt / x +- d grad in -> => ~ - - ' ok x ' <- |-> -+ @ o"
SPELLINGS = dict(zip(SYMBOLS, ASCII_SYMBOLS.split(), strict=True))


def print_result(result: Result, as_json: bool, **extras: Result) -> None:
    """The extras follow the result, or in JSON become its keys."""
    from karush.display.result import to_json_value

    if as_json:
        print_output(
            json.dumps(to_json_value(result) | to_json_value(extras), allow_nan=False)
            if extras
            else result.to_json()
        )
    else:
        print_output("\n\n".join(map(str, [result, *extras.values()])))


def check_output_paths(
    source: str | os.PathLike[str],
    *targets: os.PathLike[str] | None,
    label_file: str | os.PathLike[str] | None = None,
) -> None:
    """Refuse an output that is an input file under any name, or that is another output."""
    input_path = os.path.expanduser(source)
    outputs = [os.path.realpath(os.path.expanduser(target)) for target in targets if target]
    for output in outputs:
        if os.path.isfile(input_path) and os.path.exists(output) and os.path.samefile(input_path, output):
            raise ValueError(f"That would overwrite the input {source}. Choose another name for the output.")
        if outputs.count(output) > 1:
            raise ValueError(f"Two outputs would go to {output}. Give each its own name.")
    if label_file:
        check_output_paths(label_file, *targets)


def print_output(text: str) -> None:
    """Print to stdout. If its reader has gone, as `head` does, the exit status is still the verdict."""
    try:
        print(text, flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def enable_ascii_fallback() -> None:
    """Let streams that are not UTF-8 print "beta" for β, rather than fail."""
    codecs.register_error("karush", _replace_unencodable)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="karush")


def _replace_unencodable(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    return "".join(map(transliterate, error.object[error.start : error.end])), error.end


def transliterate(symbol: str) -> str:
    """A character in ASCII. Unicode knows the Greek letters' names, and what a subscript is made from."""
    if symbol.isascii() or symbol in SPELLINGS:
        return SPELLINGS.get(symbol, symbol)
    name = unicodedata.name(symbol, "")
    parts = unicodedata.normalize("NFKD", symbol)
    if parts != symbol:
        kind = unicodedata.decomposition(symbol).split()[0]
        mark = "^" if kind == "<super>" else "_" if kind == "<sub>" and not parts.isdigit() else ""
        return mark + "".join(transliterate(part) for part in parts if not unicodedata.combining(part))
    if name.startswith("GREEK"):
        letter = name.split()[-1].replace("LAMDA", "LAMBDA")
        return letter.title() if symbol.isupper() else letter.lower()
    return symbol.encode("ascii", "backslashreplace").decode()


def report_error(kind: str, error: BaseException, status: int, as_json: bool) -> NoReturn:
    message = str(error) or type(error).__name__
    print(f"{kind}: {message}", file=sys.stderr)
    if as_json:
        from karush.display.result import to_json_value

        witness = {"witness": to_json_value(error.witness)} if hasattr(error, "witness") else {}
        print_output(json.dumps({"summary": kind, "error": message, **witness}))
    sys.exit(status)


def save_plot(result: Solution | SolutionPath | None, file: Path | None, dataset: Dataset) -> None:
    if file is None:
        return
    if result is None:
        warnings.warn(f"No answer was certified, so {file} was not written.", stacklevel=2)
        return
    from karush.plots.files import save_plot

    schema = dataset.schema
    suffix = "" if schema.scale is None else ", standardised"
    save_plot(result, file, [name + suffix for name in schema.feature_names])
