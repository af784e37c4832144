"""Read a file as bytes and decode it, within size limits."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path

from karush.core.memory import require_memory
from karush.io.table import format_option

MAX_EXPANDED_BYTES = 2**30
TYPICAL_COMPRESSION_RATIO = 32
MEMORY_COPIES = 4  # a text is held as bytes, as a string, as the parser's cells and as numbers
COMPRESSIONS: dict[str, tuple[str, Callable[[Path], io.BufferedIOBase]]] = {
    ".gz": ("a gzip", gzip.GzipFile),
    ".bz2": ("a bzip2", bz2.BZ2File),
    ".xz": ("an xz", lzma.LZMAFile),
}
ENCODINGS = ["utf-8", "windows-1252", "latin-1"]  # in order of precedence, without a byte-order mark


def get_extension(path: Path) -> str:
    """The extension in lower case, without that of a compression: ".csv" for "a.CSV.gz"."""
    return Path(path.stem if path.suffix.lower() in COMPRESSIONS else path).suffix.lower()


def read_bytes(path: Path) -> bytes:
    """The file's content, decompressed if its extension is in COMPRESSIONS."""
    try:
        size = path.stat().st_size
        require_memory(MEMORY_COPIES * size, f"Reading {path.name}", "Save a sample of its rows.")
        return _decompress_file(path, size) if path.suffix.lower() in COMPRESSIONS else path.read_bytes()
    except OSError as error:
        raise ValueError(f"Cannot read {path}: {error.strerror}.") from None


def _decompress_file(path: Path, size: int) -> bytes:
    format_name, open_file = COMPRESSIONS[path.suffix.lower()]
    with open_file(path) as file:
        try:
            # Data beyond the typical ratio is measured before it is stored, so a rejection takes no memory.
            head = file.read(min(TYPICAL_COMPRESSION_RATIO * size, MAX_EXPANDED_BYTES // 4))
            check_expanded_size(file.seek(MAX_EXPANDED_BYTES + 1), path.name)
            file.seek(len(head))
            return head + file.read()
        except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
            raise ValueError(
                f"{path.name} is damaged or not {format_name} file ({error}). Copy it again."
            ) from None


def decode_text(content: bytes, name: str, encoding: str | None = None) -> str:
    """The text without its byte-order mark, and with \\n for every kind of line end."""
    from bs4.dammit import UnicodeDammit

    advice = f"If it is text, pass its encoding as {format_option('encoding', ...)}."
    try:
        text = (
            content.decode(encoding)
            if encoding
            else UnicodeDammit(content, user_encodings=ENCODINGS).unicode_markup or ""
        )
    except (LookupError, UnicodeError) as error:
        raise ValueError(f"{name} cannot be decoded as {encoding!r} ({error}). {advice}") from None
    if "\0" in text:
        raise ValueError(
            f"{name} contains NUL bytes, so it is damaged or binary{_name_format(content)}. {advice}"
        )
    return io.IncrementalNewlineDecoder(None, translate=True).decode(text.removeprefix("\ufeff"), final=True)


def _name_format(content: bytes) -> str:
    """A clause that names the format of binary content, or "" if its signature is unknown."""
    import puremagic

    try:
        match = puremagic.magic_string(content)[0]
    except puremagic.PureError, IndexError:
        return ""
    return f" (its signature is that of: {match.name}; a supported format needs its usual extension)"


def check_archive(content: bytes, name: str) -> None:
    """Both .npz and .xlsx files are zip archives, which state their expanded size."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            size = sum(member.file_size for member in archive.infolist())
    except zipfile.BadZipFile, NotImplementedError, ValueError:
        raise ValueError(f"{name} is damaged or not the format of its extension. Save it again.") from None
    check_expanded_size(size, name)


def check_expanded_size(size: int, name: str) -> None:
    if size > MAX_EXPANDED_BYTES:
        raise ValueError(
            f"{name} expands to more than {MAX_EXPANDED_BYTES / 2**30:g} GiB, the limit for a compressed "
            "file. Decompress it first, or read it yourself and pass the arrays."
        )
    require_memory(MEMORY_COPIES * size, f"Reading {name}", "Save a sample of its rows.")
