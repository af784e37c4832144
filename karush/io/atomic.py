"""Atomic writes: a file is either complete or unchanged."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def open_atomic(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Open a temporary file, which replaces `path` if the block ends without an exception."""
    target = Path(path).expanduser()
    try:
        is_special = target.exists() and not target.is_file()  # a device or a pipe must not be replaced
        with target.open("wb") if is_special else _open_replacement(target.resolve()) as file:
            yield file
    except OSError as error:  # report `path`, not the temporary path
        raise OSError(error.errno, error.strerror or str(error), str(path)) from None


@contextmanager
def _open_replacement(target: Path) -> Iterator[BinaryIO]:
    if target.exists() and not os.access(target, os.W_OK):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES))
    temporary_path = target.with_name(f".karush-{secrets.token_hex(8)}.tmp")
    try:
        with temporary_path.open("xb") as file:  # unlike tempfile, this follows the umask
            if target.exists():
                shutil.copymode(target, temporary_path)
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(target)
    finally:
        temporary_path.unlink(missing_ok=True)
