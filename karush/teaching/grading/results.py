"""What `ks.grade` returns."""

import os
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from karush.display.result import Result, Table
from karush.display.tables import format_csv
from karush.io.atomic import open_atomic
from karush.teaching.exercises.sheets import to_file_name

CORRECT = "correct"
INCORRECT = "incorrect"
UNDECIDED = "undecided"
UNREADABLE = "unreadable"
CRASHED = "crashed"
TIME_LIMIT = "time limit"
MEMORY_LIMIT = "memory limit"
MISSING = "missing"

MAX_PRINTED_LENGTH = 90


@dataclass(frozen=True)
class Grade:
    """The result for one student.

    Attributes
    ----------
    outcome : str
        "correct", "incorrect", "undecided", "unreadable", "crashed", "time limit", "memory limit" or
        "missing".
    reason : str
        The outcome's cause, in one line.
    score : float or None
        The fraction of the parts that are correct; None if it is undecided.
    feedback : str
        The text for the student.
    student : str
        The name of the submitted file or directory, without a suffix.
    file : str
        The graded file, relative to the directory of submissions.
    """

    outcome: str
    reason: str
    score: float | None = 0.0
    feedback: str = ""
    student: str = ""
    file: str = ""

    def __str__(self) -> str:
        return f"{self.student}: {self.outcome}\n\n{self.feedback or self.reason}"


@dataclass(frozen=True, repr=False, eq=False)
class Grades(Result):
    """The grades of a class. ``grades["name"]`` is one student's `Grade`.

    Attributes
    ----------
    assignment : str
        What was asked.
    rows : tuple of Grade
        One for each student, by name.
    """

    assignment: str
    rows: tuple[Grade, ...]

    def __getitem__(self, student: str) -> Grade:
        return {row.student: row for row in self.rows}[student]

    def save(self, directory: str | os.PathLike[str]) -> None:
        """Write ``grades.csv``, and a text file for each student in ``feedback/``.

        Parameters
        ----------
        directory : str or path
            It is created if need be. Files of an earlier call are replaced.
        """
        feedback_directory = Path(directory).expanduser() / "feedback"
        feedback_directory.mkdir(parents=True, exist_ok=True)
        for row in self.rows:
            with open_atomic(feedback_directory / f"{to_file_name(row.student)}.txt") as file:
                file.write(f"{row}\n".encode(errors="replace"))
        with open_atomic(feedback_directory.parent / "grades.csv") as file:
            file.write(format_csv(self.get_columns()).encode("utf-8-sig", errors="replace"))

    def format_summary(self) -> str:
        counts = Counter(row.outcome for row in self.rows).most_common()
        return f"{len(self.rows)} graded: {', '.join(f'{count} {outcome}' for outcome, count in counts)}."

    def get_summary_fields(self) -> dict[str, Any]:
        return {"assignment": self.assignment}

    def get_columns(self) -> Table:
        keys = ("student", "outcome", "score", "reason", "file")
        return {key: [getattr(row, key) for row in self.rows] for key in keys}

    def get_printed_columns(self) -> Table:
        columns = {key: values for key, values in self.get_columns().items() if key != "file"}
        reasons = [
            r if len(r) <= MAX_PRINTED_LENGTH else f"{r[:MAX_PRINTED_LENGTH]}…" for r in columns["reason"]
        ]
        return columns | {"reason": reasons}
