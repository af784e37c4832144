"""A study's directory holds one SQLite file, so that each row is stored atomically."""

import sqlite3
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from karush.comparison import database as file_format
from karush.comparison.database import FORMAT_VERSION, Contents, format_run_name
from karush.comparison.migration import match_first_scheme_rows
from karush.comparison.specification import Plan, Row, Task
from karush.display.notation import format_count
from karush.io.atomic import open_atomic

DATABASE_NAME = "study.sqlite"
DAMAGED_NAME = "study.damaged.sqlite"
MAX_LISTED_NAMES = 10


class Store:
    def __init__(self, database: sqlite3.Connection, contents: Contents) -> None:
        self.database = database
        self.contents = contents

    @classmethod
    @contextmanager
    def open_for_writing(cls, directory: Path | None) -> Iterator[Store]:
        """Migrate or repair the file if it needs that. Without a directory, the rows are kept in memory."""
        with ExitStack() as stack:
            if directory is None:
                database = stack.enter_context(closing(sqlite3.connect(":memory:")))
                database.executescript(file_format.SCHEMA)
                yield cls(database, Contents())
                return
            if directory.exists() and not directory.is_dir():
                raise ValueError(f"{directory} is a file, and a study needs a directory. Choose another.")
            directory.mkdir(parents=True, exist_ok=True)
            try:
                stack.enter_context(FileLock(directory / ".lock", timeout=0))
            except Timeout:
                raise ValueError(
                    f"Another study is running in {directory}. Wait, or choose another."
                ) from None
            path = directory / DATABASE_NAME
            stack.enter_context(_translate_errors(path))
            contents = _prepare_file(path)
            yield cls(stack.enter_context(closing(sqlite3.connect(path, timeout=60))), contents)

    @staticmethod
    def read_study(directory: Path) -> tuple[list[Row], int, str]:
        """The finished rows, the number of runs that are missing, and a description of any damage."""
        path = directory / DATABASE_NAME
        if not path.is_file() or not path.stat().st_size:
            raise ValueError(
                f"{directory} holds no study: its {DATABASE_NAME} is missing or empty. Give the directory "
                "that was `out`."
            )
        with _translate_errors(path):
            contents = file_format.read_contents(path)
        rows = _select_planned_rows(contents)
        if contents.has_damaged_plan:
            rows = _add_unplanned_rows(contents, rows)
        return rows, max(contents.run_count - len(rows), 0), _describe_damage(contents, path)

    def set_plan(self, plan: Plan) -> list[Task]:
        """Replace the stored plan, and return its tasks that have no fair row yet. A row keeps its key."""
        stored = self.contents.rows
        newest_first = list(reversed(stored))
        keys = sorted(newest_first, key=lambda key: key not in self.contents.plan)
        rows = [stored[key] | {"key": key} for key in keys if "unfair" not in stored[key]]
        by_fingerprint = {row["fingerprint"]: row for row in rows if "fingerprint" in row}
        unmatched = [task for task in plan.tasks if task.key not in by_fingerprint]
        by_fingerprint |= {task.key: row for task, row in match_first_scheme_rows(plan, unmatched, rows)}
        names = {}
        with self.database:
            for task in plan.tasks:
                row = by_fingerprint.get(task.key, {})
                key = row.pop("key", task.key)
                names[key] = format_run_name(task.labels)
                # A problem's title is not part of the fingerprint, and depends on the other problems.
                updates = {"fingerprint": task.key, "problem": task.labels["problem"]}
                if row and not updates.items() <= row.items():
                    stored[key] = file_format.write_row(self.database, key, row | updates)
            if list(names.items()) != list(self.contents.plan.items()):
                file_format.write_plan(self.database, names)
        self.contents.plan = names
        return [task for task in unmatched if task.key not in by_fingerprint]

    def add_row(self, task: Task, measurements: Row) -> None:
        row = task.labels | measurements | {"fingerprint": task.key}
        with self.database:
            self.contents.rows[task.key] = file_format.write_row(self.database, task.key, row)

    def read_rows(self) -> list[Row]:
        """The finished rows of the plan, in its order."""
        return _select_planned_rows(self.contents)


@contextmanager
def _translate_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (sqlite3.DatabaseError, UnicodeDecodeError) as error:  # SQLite quotes a damaged schema
        raise ValueError(f"{path} cannot be used as a study ({error}). Choose another directory.") from error


def _prepare_file(path: Path) -> Contents:
    """Read the file, and write it anew unless it is intact and in the present format."""
    is_new = not path.exists() or not path.stat().st_size
    contents = Contents() if is_new else file_format.read_contents(path)
    if contents.is_damaged:
        path.copy(path.with_name(DAMAGED_NAME))
        warnings.warn(
            f"{_describe_damage(contents, path)} What is missing is measured now, and the damaged file is "
            f"kept as {DAMAGED_NAME}.",
            stacklevel=2,
        )
    if is_new or contents.is_damaged or contents.version < FORMAT_VERSION:
        with open_atomic(path) as file:
            file.write(file_format.serialize_contents(contents))
    return contents


def _select_planned_rows(contents: Contents) -> list[Row]:
    return [contents.rows[key] | {"key": key} for key in contents.plan if key in contents.rows]


def _add_unplanned_rows(contents: Contents, planned: list[Row]) -> list[Row]:
    """In place of the plan's unreadable entries, the newest rows of other runs under the same settings."""
    rows = {format_run_name(row): row for row in planned}
    for key, row in reversed(contents.rows.items()):
        first = next(iter(rows.values()), row)
        has_room = len(rows) < contents.run_count or not contents.run_count or contents.version == 1
        if has_room and all(row[name] == first[name] for name in ("gap", "time_limit")):
            rows.setdefault(format_run_name(row), row | {"key": key})
    return list(rows.values())


def _describe_damage(contents: Contents, path: Path) -> str:
    if not contents.is_damaged:
        return ""
    sentences = [f"{path} is damaged."]
    if names := contents.damaged_names:
        rest = [f"and {len(names) - MAX_LISTED_NAMES:,} more"] * (len(names) > MAX_LISTED_NAMES)
        listed = "; ".join(names[:MAX_LISTED_NAMES] + rest)
        sentences.append(f"{format_count(len(names), 'row')} cannot be read: {listed}.")
    if contents.has_damaged_plan:
        sentences.append("Its list of runs is incomplete, so rows of an earlier specification may be shown.")
    return " ".join(sentences)
