"""The SQLite file of a study. Each record has a checksum, and a damaged file is read as far as possible."""

import hashlib
import json
import re
import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from karush.comparison.migration import find_unfair_setting
from karush.comparison.specification import Row

FORMAT_VERSION = 2
SCHEMA = f"""
CREATE TABLE runs (key TEXT PRIMARY KEY, row TEXT NOT NULL, checksum TEXT NOT NULL);
CREATE TABLE plan (
    position INTEGER PRIMARY KEY, key TEXT NOT NULL, name TEXT NOT NULL, run_count INTEGER NOT NULL,
    checksum TEXT NOT NULL
);
PRAGMA user_version = {FORMAT_VERSION};
"""
MIN_RECORD_BYTES = 16  # so that the size of a file bounds its rowids
MAX_PROBED_ROWIDS = 1_000_000
NAME_COLUMNS = ("data", "problem", "solver", "tolerance", "repeat")
REQUIRED_COLUMNS = {*NAME_COLUMNS, "outcome", "form", "gap", "time_limit"}


@dataclass
class Contents:
    """`rows` has every row ever finished, oldest first. `plan` has those of the latest specification."""

    rows: dict[str, Row] = field(default_factory=dict)  # by key
    plan: dict[str, str] = field(default_factory=dict)  # the name of each run, by key
    run_count: int = 0  # of the plan, including entries that are unreadable
    damaged_names: list[str] = field(default_factory=list)  # of the rows that are unreadable
    has_damaged_plan: bool = False
    is_damaged: bool = False  # anywhere in the file
    version: int = FORMAT_VERSION


def format_run_name(labels: Row) -> str:
    data, problem, solver, tolerance, repeat = (labels[name] for name in NAME_COLUMNS)
    run = "curve" if labels.get("is_curve") else f"tolerance {tolerance or 'default'}, repeat {repeat}"
    return f"{solver} on {data}, {problem}, {run}".encode(errors="replace").decode()


def _add_checksum(*values: object) -> tuple[object, ...]:
    return *values, hashlib.sha256(json.dumps(values).encode()).hexdigest()[:16]


def write_row(database: sqlite3.Connection, key: str, row: Row) -> Row:
    """Return the row as it will be read."""
    text = json.dumps(row, default=lambda number: number.item())
    database.execute("INSERT OR REPLACE INTO runs VALUES (?, ?, ?)", _add_checksum(key, text))
    return json.loads(text)


def write_plan(database: sqlite3.Connection, plan: dict[str, str]) -> None:
    records = (_add_checksum(position, *entry, len(plan)) for position, entry in enumerate(plan.items()))
    database.execute("DELETE FROM plan")
    database.executemany("INSERT INTO plan VALUES (?, ?, ?, ?, ?)", records)


def serialize_contents(contents: Contents) -> bytes:
    """A new database file in the present format."""
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript(SCHEMA)
        with database:
            write_plan(database, contents.plan)
            for key, row in contents.rows.items():
                write_row(database, key, row)
        return database.serialize()


def read_contents(path: Path) -> Contents:
    """Raise sqlite3.DatabaseError if not even the schema can be read."""
    with closing(sqlite3.connect(path, timeout=60)) as database:
        database.text_factory = lambda text: text.decode(errors="replace")
        database.execute("PRAGMA writable_schema = ON")  # without it, SQLite refuses a truncated file
        database.execute("BEGIN")  # one snapshot, though a study may be running
        version = database.execute("PRAGMA user_version").fetchone()[0]
        if not 1 <= version <= FORMAT_VERSION:
            raise ValueError(
                f"{path} has format version {version}, and this karush reads versions 1 to "
                f"{FORMAT_VERSION}. Upgrade karush, or choose another directory."
            )
        max_rowid = min(path.stat().st_size // MIN_RECORD_BYTES, MAX_PROBED_ROWIDS)
        run_records, are_runs_whole = _read_table(database, "runs", max_rowid)
        plan_records, is_plan_whole = _read_table(database, "plan", max_rowid)
        contents = Contents(version=version, is_damaged=not _is_intact(database))
    _parse_plan(contents, plan_records, is_plan_whole)
    _parse_rows(contents, run_records, are_runs_whole)
    contents.is_damaged |= contents.has_damaged_plan or bool(contents.damaged_names)
    if version == 1:
        _migrate_version_1(contents)
    return contents


def _is_intact(database: sqlite3.Connection) -> bool:
    with suppress(sqlite3.DatabaseError):
        return database.execute("PRAGMA integrity_check(1)").fetchone() == ("ok",)
    return False


def _read_table(database: sqlite3.Connection, table: str, max_rowid: int) -> tuple[list[Any], bool]:
    """The records that can be reached, and whether those are all."""
    database.execute(f"SELECT * FROM {table} LIMIT 0")  # a file without the table is no study
    with suppress(sqlite3.DatabaseError):
        return database.execute(f"SELECT * FROM {table} ORDER BY rowid").fetchall(), True
    records = []
    for rowid in range(max_rowid):
        with suppress(sqlite3.DatabaseError):
            records += database.execute(f"SELECT * FROM {table} WHERE rowid = ?", (rowid,)).fetchall()
    return records, False


def _has_valid_checksum(record: Sequence[object], version: int) -> bool:
    if version == 1 and len(record) == 2:  # it has none
        return all(isinstance(value, str | int) for value in record)
    with suppress(TypeError):
        return _add_checksum(*record[:-1]) == record
    return False


def _parse_plan(contents: Contents, records: list[Any], is_whole: bool) -> None:
    contents.run_count = len(records)
    for record in records:
        if not _has_valid_checksum(record, contents.version):
            continue
        _, key, *details = record
        contents.plan[key] = details[0] if details else f"the run {key}"  # version 1 has no name or count
        contents.run_count = max([contents.run_count, *details[1:2]])
    contents.has_damaged_plan = not is_whole or len(contents.plan) < contents.run_count


def _parse_rows(contents: Contents, records: Iterable[Any], is_whole: bool) -> None:
    damaged_keys = {}
    for record in records:
        key, text, *_ = record
        row = None
        if _has_valid_checksum(record, contents.version):
            with suppress(ValueError, TypeError):
                row = json.loads(text)
        if isinstance(row, dict) and row.keys() >= REQUIRED_COLUMNS:
            contents.rows[key] = row
        else:
            damaged_keys[key] = _guess_run_name(str(text))
    if is_whole:
        is_named = contents.version > 1
        names = [contents.plan.get(key, name) if is_named else name for key, name in damaged_keys.items()]
    else:  # a row that cannot be reached looks like one that was never measured
        names = [name for key, name in contents.plan.items() if key not in contents.rows]
    contents.damaged_names = names


def _guess_run_name(text: str) -> str:
    """From what is left of a row's JSON."""
    values = dict(re.findall(r'"(\w+)": "?((?<=")[^"]*|[^,}]*)', text))
    return format_run_name({name: values.get(name, "?").replace("null", "") for name in NAME_COLUMNS})


def _migrate_version_1(contents: Contents) -> None:
    """An unfair row gets a new key, so that the row that replaces it in the results does not overwrite it."""
    new_keys = {}
    for key, row in contents.rows.items():
        if re.fullmatch(r"\d+ × \d+", row["data"]) or row.keys() & {"condition", "unit"}:
            row["series"] = "preset"
        if reason := find_unfair_setting(row):
            row["unfair"] = reason
            new_keys[key] = f"{key}-unfair"
    names = {key: format_run_name(row) for key, row in contents.rows.items()}
    contents.plan = {new_keys.get(key, key): names.get(key, name) for key, name in contents.plan.items()}
    contents.rows = {new_keys.get(key, key): row for key, row in contents.rows.items()}
