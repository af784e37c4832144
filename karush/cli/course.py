"""The options that `exercise` and `grade` share."""

from pathlib import Path
from typing import Annotated

from typer import Option

Kinds = Annotated[
    list[str] | None,
    Option(help="margin, recover, kkt, budget, xor or dual; may be repeated. [default: the first five]"),
]
SecretFile = Annotated[
    Path | None, Option(help="A file with a secret, from which each student's own exercises follow.")
]
StudentsFile = Annotated[Path | None, Option(help="A text file with a student's name on each line.")]


def read_text(path: Path) -> str:
    from karush.io.files import decode_text, read_bytes

    return decode_text(read_bytes(path.expanduser()), path.name)


def read_students(path: Path | None) -> list[str]:
    return [] if path is None else [name for line in read_text(path).splitlines() if (name := line.strip())]
