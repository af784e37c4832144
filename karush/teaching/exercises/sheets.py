"""Exercise sheets, their keys, and feedback on answers."""

import hmac
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from karush.core.errors import NotCertifiedError
from karush.core.parameters import check_choice
from karush.display.blocks import Block, Heading, InlineText, PlainText, Verbatim
from karush.display.document import Document
from karush.display.notation import format_number
from karush.display.renderers import Text
from karush.display.result import Table
from karush.display.symbol_sets import W_NAMES, check_notation, convert_blocks, convert_text
from karush.teaching.exercises.dual import DualQuestion
from karush.teaching.exercises.generation import RandomSource
from karush.teaching.exercises.hard_margin import MarginQuestion, XorQuestion
from karush.teaching.exercises.question import Question
from karush.teaching.exercises.soft_margin import BudgetQuestion, KKTQuestion, RecoveryQuestion

DEFAULT_QUESTIONS = (MarginQuestion, RecoveryQuestion, KKTQuestion, BudgetQuestion, XorQuestion)
KINDS: dict[str, type[Question]] = {
    question.kind: question for question in (*DEFAULT_QUESTIONS, DualQuestion)
}
PART_NAMES = {w_name: name for name, w_name in W_NAMES.items()}
MIN_SECRET_LENGTH = 12


@dataclass(frozen=True, repr=False, eq=False)
class Sheet(Document):
    """A sheet of questions from `ks.exercise`. None of its renderings holds an answer.

    Parameters
    ----------
    seed : int or None
        The seed from which the questions were generated; None if they come from a secret.
    questions : tuple of Question
        The questions, in order.
    student : str, optional
        The student for whom they were generated from a secret.
    notation : {"beta", "w"}, default "beta"
        The symbols: β, β₀ and λ, or w, b and C.
    """

    seed: int | None
    questions: tuple[Question, ...]
    student: str | None = None
    notation: str = "beta"

    def key(self) -> Key:
        """Return the worked answers, each proved in rational arithmetic first.

        Returns
        -------
        Key
            A document, with the values in `answers`.

        Raises
        ------
        NotCertifiedError
            If an answer fails its proof.
        """
        for question in self.questions:
            if not question.proved:
                message = f"The key to {question.kind!r}, {self._format_owner()}, failed its proof."
                raise NotCertifiedError(message, None)
        return Key(self)

    def question(self, which: str | int | None = None) -> Question:
        """Return one question, with its `problem`, `X` and `y`.

        Parameters
        ----------
        which : str or int, optional
            Its kind, or its number from 1. A sheet of one question needs neither.

        Returns
        -------
        Question
            The question.

        Raises
        ------
        ValueError
            If the sheet has no such question.
        """
        if which is None and len(self.questions) == 1:
            return self.questions[0]
        for k, question in enumerate(self.questions, 1):
            if str(which).lower() in (question.kind, str(k)):
                return question
        kinds = ", ".join(question.kind for question in self.questions)
        raise ValueError(f"Name the question by its kind ({kinds}) or its number, not by {which!r}.")

    def check(self, which: str | int | None = None, /, **answer: object) -> Feedback:
        """Check all or part of an answer.

        Parameters
        ----------
        which : str or int, optional
            The question, as for `question`.
        **answer : number, sequence or str
            The parts by name in either notation, such as ``beta="1/2, -1", beta0=0`` or ``w="1/2, -1", b=0``.

        Returns
        -------
        Feedback
            What is wrong with each part, without the correct value.

        Raises
        ------
        ValueError
            If a part is unknown or cannot be parsed, or none is given.
        """
        question = self.question(which)
        parts = {PART_NAMES.get(name, name): value for name, value in answer.items()}
        if not answer or len(parts) < len(answer) or set(parts) - set(question.answer):
            expected = ", ".join(_name_parts(question.answer, self.notation))
            raise ValueError(
                f"The question {question.kind!r} asks for {expected}, but "
                f"the answer has {', '.join(answer) or 'nothing'}."
            )
        errors = {
            name: convert_text(question._check_part(name, v), self.notation) for name, v in parts.items()
        }
        return Feedback(question, _name_parts(errors, self.notation), self.notation)

    def build_blocks(self) -> list[Block]:
        blocks: list[Block] = [Heading(_to_heading(self.format_summary(), self), 1)]
        for k, question in enumerate(self.questions, 1):
            names = f"Kind: {question.kind}. Parts: {', '.join(_name_parts(question.answer, self.notation))}."
            blocks += [Heading(f"{k}. {question.title}"), *question._build_statement(), names]
        if self.student is None:
            command = Verbatim(f"karush exercise --seed {self.seed} --kind KIND --answer PART=VALUE")
            blocks += [Heading("Checking an answer"), command]
        else:
            layout = Verbatim('{"KIND": {"PART": "VALUE", ...}, ...}')
            name = Verbatim(f"{to_file_name(self.student)}.json")
            blocks += [Heading("Handing in"), ("Hand in the file ", name, " with this layout:"), layout]
        return convert_blocks(blocks, self.notation)

    def format_summary(self) -> str:
        return f"Exercises, {self._format_owner()}"

    def get_summary_fields(self) -> dict[str, Any]:
        return self._identify_sheet() | {"text": self.to_text()}

    def _identify_sheet(self) -> dict[str, Any]:
        return {"seed": self.seed} if self.student is None else {"student": self.student}

    def _format_owner(self) -> str:
        return f"seed {self.seed}" if self.student is None else f"for {self.student}"

    def get_columns(self) -> Table:
        return {
            "kind": [q.kind for q in self.questions],
            "X": [q.X for q in self.questions],
            "y": [q.y for q in self.questions],
            "asks for": [list(_name_parts(q.answer, self.notation)) for q in self.questions],
        }


@dataclass(frozen=True, repr=False, eq=False)
class Key(Document):
    """The worked answers to a sheet, from `Sheet.key`.

    Parameters
    ----------
    sheet : Sheet
        The questions.
    """

    sheet: Sheet

    @property
    def answers(self) -> dict[str, dict[str, Any]]:
        """For each kind, an answer that `Sheet.check` accepts."""
        return {q.kind: _name_parts(q.answer, self.sheet.notation) for q in self.sheet.questions}

    def build_blocks(self) -> list[Block]:
        blocks: list[Block] = [Heading(_to_heading(self.format_summary(), self.sheet), 1)]
        for k, question in enumerate(self.sheet.questions, 1):
            proved = (
                "Proved in exact fractions: the optimal objective is "
                f"${format_number(question.proof.objective)}$."
            )
            blocks += [Heading(f"{k}. {question.title}"), *question._build_solution(), proved]
        return convert_blocks(blocks, self.sheet.notation)

    def format_summary(self) -> str:
        return f"Key to the exercises, {self.sheet._format_owner()}"

    def get_summary_fields(self) -> dict[str, Any]:
        return self.sheet._identify_sheet() | {"text": self.to_text()}

    def get_columns(self) -> Table:
        proved = [question.proved for question in self.sheet.questions]
        return {"kind": list(self.answers), "answer": list(self.answers.values()), "proved": proved}


@dataclass(frozen=True, repr=False, eq=False)
class Feedback(Document):
    """The result of `Sheet.check`. It is true if every given part is correct.

    Parameters
    ----------
    question : Question
        The question that was answered.
    errors : dict of str to str
        For each given part, what is wrong with it; empty where it is correct.
    notation : {"beta", "w"}, default "beta"
        The notation in which the parts are named.
    """

    question: Question
    errors: dict[str, str]
    notation: str = "beta"

    @property
    def correct(self) -> bool:
        """Whether every part that was given is correct."""
        return not any(self.errors.values())

    @property
    def missing(self) -> list[str]:
        """The parts of the answer that were not given."""
        return [name for name in _name_parts(self.question.answer, self.notation) if name not in self.errors]

    def __bool__(self) -> bool:
        return self.correct

    def format_summary(self) -> str:
        if not self.correct:
            return "Not yet right."
        return "Right so far." if self.missing else "Right."

    def build_blocks(self) -> list[Block]:
        parts = [f"{name}: {f'wrong. {error}' if error else 'right.'}" for name, error in self.errors.items()]
        return [
            self.format_summary(),
            *parts,
            *[f"Still to find: {', '.join(self.missing)}."] * bool(self.missing),
        ]

    def get_summary_fields(self) -> dict[str, Any]:
        return {"correct": self.correct, "missing": self.missing}

    def get_columns(self) -> Table:
        errors = [Text().render_line(error) for error in self.errors.values()]
        return {"part": list(self.errors), "correct": [not error for error in errors], "feedback": errors}


def exercise(
    seed: int = 0,
    kind: str | Sequence[str] | None = None,
    *,
    secret: str | None = None,
    student: str | None = None,
    notation: str = "beta",
) -> Sheet:
    """Generate problems to solve by hand. A seed and a kind always give the same problem.

    Anyone who knows a seed can print its key. A sheet from a secret and a student's name shows only the name.

    Parameters
    ----------
    seed : int, default 0
        The seed of the generator.
    kind : str or list of str, optional
        Among "margin", "recover", "kkt", "budget", "xor" and "dual"; by default the first five.
    secret : str, optional
        At least 12 characters that the students do not know. It needs `student`.
    student : str, optional
        A name or number. Its letter case and punctuation do not affect the questions.
    notation : {"beta", "w"}, default "beta"
        The symbols: β, β₀ and λ, or w, b and C.

    Returns
    -------
    Sheet
        A printable document, with `key` for the worked answers and `check` for a student's.

    Raises
    ------
    ValueError
        If `seed` is not an integer, a kind is unknown, or `secret` is short or comes without `student`.

    Examples
    --------
    >>> import karush as ks
    >>> sheet = ks.exercise(seed=1, kind="margin")
    >>> sheet.check(beta="2, 1/2").correct
    True
    >>> sheet.check(beta="4, 1").to_frame().feedback[0]
    'The direction is right, but not the length. The margins must lie at f = ±1.'
    """
    if not isinstance(seed, Integral):
        raise ValueError(f"seed must be a whole number, but it is {seed!r}.")
    kind = [question.kind for question in DEFAULT_QUESTIONS] if kind is None else kind
    requested = kind if isinstance(kind, list | tuple) and kind else [kind]
    kinds = dict.fromkeys(check_choice("kind", name, tuple(KINDS)) for name in requested)
    is_personal = secret is not None or student is not None
    source = _derive_seed(int(seed), secret, student) if is_personal else int(seed)
    questions = tuple(KINDS[name](RandomSource(f"{source} {name}")) for name in kinds)
    if is_personal:
        return Sheet(None, questions, str(student), check_notation(notation))
    return Sheet(int(seed), questions, None, check_notation(notation))


def normalize_student_name(name: object) -> str:
    """The same text for "Group 7", "group_7" and "GROUP-7", as file names spell them."""
    return " ".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", str(name)).casefold()))


def to_file_name(student: str) -> str:
    """The name with an underscore for each character that is unsafe in a file name."""
    return re.sub(r"[^\w -]", "_", student)


def _derive_seed(seed: int, secret: str | None, student: str | None) -> str:
    if secret is None or student is None or not normalize_student_name(student):
        raise ValueError("A personal sheet needs both secret and student, a name with a letter or a digit.")
    if not isinstance(secret, str) or len(secret.strip()) < MIN_SECRET_LENGTH:
        raise ValueError(
            f"secret must be text of at least {MIN_SECRET_LENGTH} characters, or it can be guessed."
        )
    message = f"{seed} {normalize_student_name(student)}"
    return hmac.digest(secret.strip().encode(), message.encode(), "sha256").hex()


def _name_parts[T](parts: dict[str, T], notation: str) -> dict[str, T]:
    return {W_NAMES.get(name, name) if notation == "w" else name: value for name, value in parts.items()}


def _to_heading(text: str, sheet: Sheet) -> InlineText:
    """A student's name is never read as markup."""
    return text if sheet.student is None else PlainText(text)
