"""Find each student's file, and read it as JSON or as code."""

import ast
import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from importlib.util import decode_source
from pathlib import Path

from karush.teaching.exercises.sheets import normalize_student_name

SUFFIXES = (".json", ".py", ".ipynb")
MAX_FILE_BYTES = 50_000_000
TIMING_MAGIC = re.compile(r"^([ \t]*)%%?(?:time|capture\b.*)(?:[ \t]+|$)", re.MULTILINE)
OTHER_MAGIC = re.compile(r"^([ \t]*)(?:[%!?].*|.*\?)$", re.MULTILINE)


@dataclass(frozen=True)
class Submission:
    student: str
    entries: tuple[Path, ...] = ()  # the files and directories under the student's name

    def select_file(self) -> Path:
        """The one file to grade. Raises ValueError if there is none, or there are several."""
        files = [file for entry in self.entries for file in _list_files(entry)]
        candidates = [file for file in files if file.suffix.lower() in SUFFIXES]
        candidates = [file for file in candidates if file.stem.lower() == "submission"] or candidates
        names = ", ".join(file.name for file in (candidates or files)[:5]) or "nothing"
        if not candidates:
            raise ValueError(f"A submission is a .json, .py or .ipynb file, but this one is {names}.")
        if len(candidates) > 1:
            raise ValueError(
                f"There are several files ({names}). Keep one, or put them in a directory in which the one "
                "to grade is named submission."
            )
        if candidates[0].stat().st_size > MAX_FILE_BYTES:
            raise ValueError(f"{candidates[0].name} is larger than the limit of {MAX_FILE_BYTES:,} bytes.")
        return candidates[0]


def find_submissions(
    directory: Path, students: Iterable[str], excluded: Collection[Path]
) -> list[Submission]:
    """One for each name in `directory`, and an empty one for each of `students` who has none."""
    entries: dict[str, list[Path]] = defaultdict(list)
    names = {normalize_student_name(student): student for student in students}
    for entry in sorted(directory.iterdir()):
        if not _is_hidden(entry) and entry.resolve() not in excluded:
            name = entry.name if entry.is_dir() else entry.stem
            key = normalize_student_name(name) or name
            entries[key].append(entry)
            names.setdefault(key, name)
    return [Submission(names[key], tuple(entries[key])) for key in sorted(names)]


def _is_hidden(path: Path) -> bool:
    return path.name.startswith((".", "__"))


def _list_files(entry: Path) -> list[Path]:
    if not entry.is_dir(follow_symlinks=False):
        return [entry] if entry.is_file() else []
    return [file for child in sorted(entry.iterdir()) if not _is_hidden(child) for file in _list_files(child)]


def read_json(file: Path) -> dict[str, object]:
    try:
        content = json.loads(file.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{file.name} is not JSON: {error}.") from None
    if not isinstance(content, dict):
        raise ValueError(
            f"{file.name} must hold a JSON object, in braces, but it holds a {type(content).__name__}."
        )
    return content


def read_code(file: Path) -> dict[str, str]:
    """The source by its location: the file, or each code cell of a notebook."""
    if file.suffix.lower() == ".py":
        return {file.name: decode_source(file.read_bytes())}
    try:
        cells = [cell for cell in read_json(file)["cells"] if cell["cell_type"] == "code"]  # type: ignore[attr-defined]
        sources = ["".join(cell["source"]) for cell in cells]
    except KeyError, TypeError:
        raise ValueError(f"{file.name} is not a Jupyter notebook of format 4.") from None
    return {f"code cell {number}": _remove_magics(source) for number, source in enumerate(sources, 1)}


def _remove_magics(source: str) -> str:
    """Keep the code under %time and %%capture. Skip other IPython commands, and other languages."""
    for candidate in (source, TIMING_MAGIC.sub(r"\1", source)):
        try:
            ast.parse(candidate)
        except SyntaxError:
            continue
        return candidate
    return "" if candidate.lstrip().startswith("%%") else OTHER_MAGIC.sub(r"\1pass", candidate)
