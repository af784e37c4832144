"""The three kinds of assignment. Each takes what it needs from a student's code, and judges it."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import cvxpy as cp

from karush.auditing import audit
from karush.auditing.json_answers import select_answer
from karush.core.arrays import Array, Matrix
from karush.formulations import Declaration, Formulation
from karush.solvers.solving import solve
from karush.teaching.exercises import Sheet
from karush.teaching.grading.results import CORRECT, INCORRECT, UNDECIDED, UNREADABLE, Grade
from karush.verification import verify
from karush.verification.pairs.instances import extract_problem
from karush.verification.report import INCONCLUSIVE

NO_ANSWER = "No answer."
PROBLEM_NAMES = ("primal", "dual", "problem")
REQUIREMENTS = ("any", "primal", "dual", "both")

type Answer = dict[str, Any]  # a JSON object, or CVXPY problems by name


class Assignment(ABC):
    """`judge_answer` raises ValueError for an answer that it cannot read."""

    def get_predefined_names(self) -> dict[str, object]:
        return {}

    def load_dependencies(self) -> None:  # noqa: B027  (most need none)
        """Load modules and compiled code once, so that each student's worker inherits them."""

    @abstractmethod
    def collect_answer(self, names: Mapping[str, Any]) -> Answer:
        """The answer among the global names of the student's code."""

    @abstractmethod
    def judge_answer(self, student: str, answer: Answer, time_limit: float) -> Grade: ...


@dataclass(frozen=True)
class SheetAssignment(Assignment):
    build_sheet: Callable[[str], Sheet]  # from the student's name

    def __str__(self) -> str:
        return "exercises"

    def collect_answer(self, names: Mapping[str, Any]) -> Answer:
        return names["answers"] if isinstance(names.get("answers"), dict) else {}

    def judge_answer(self, student: str, answer: Answer, time_limit: float) -> Grade:
        sheet = self.build_sheet(student)
        if len(sheet.questions) == 1 and not any(isinstance(value, dict) for value in answer.values()):
            answer = {sheet.questions[0].kind: answer}
        columns = sheet.get_columns()
        asked = zip(columns["kind"], columns["asks for"], strict=True)
        errors = {(kind, name): NO_ANSWER for kind, names in asked for name in names}
        notes = []
        for which, parts in answer.items():
            for name, value in parts.items() if isinstance(parts, dict) else [("", parts)]:
                try:
                    feedback = sheet.check(which, **{str(name): value})
                except ValueError as error:
                    notes.append(f"Not counted, {which} {name}: {error}")
                    continue
                row = feedback.to_dict()["table"][0]
                errors[feedback.question.kind, row["part"]] = row["feedback"]
        if all(error == NO_ANSWER for error in errors.values()):
            layout = '{"KIND": {"PART": "VALUE"}}, in JSON or as the dictionary `answers`'
            raise ValueError(
                " ".join([f"No part of an answer was found. The layout is {layout}.", *notes[:1]])
            )
        correct_count = sum(not error for error in errors.values())
        lines = [f"{kind}, {name}: {error or 'Right.'}" for (kind, name), error in errors.items()]
        outcome = CORRECT if correct_count == len(errors) else INCORRECT
        reason = f"{correct_count} of {len(errors)} parts are right."
        return Grade(outcome, reason, correct_count / len(errors), "\n".join([reason, "", *lines, *notes]))


@dataclass(frozen=True, kw_only=True)
class ProblemAssignment(Assignment):
    """Students write CVXPY problems. `require` says whether the primal, the dual, both, or any one."""

    require: str

    @abstractmethod
    def _judge_problem(self, problem: cp.Problem, time_limit: float) -> tuple[Grade, str]:
        """The grade, and for a correct problem whether it is the "primal" or the "dual"."""

    def collect_answer(self, names: Mapping[str, Any]) -> Answer:
        """The problems of a conventional name, or else all global ones, or else functions' results."""
        named = {name: names[name] for name in PROBLEM_NAMES if name in names}
        problems = _select_problems(named) | self._call_functions(named, is_required=True)
        if len(problems) < 1 + (self.require == "both"):
            problems = _select_problems(names) | problems
        return problems or self._call_functions(names, is_required=False)

    def _call_functions(self, names: Mapping[str, Any], is_required: bool) -> dict[str, cp.Problem]:
        """The results of the student's functions that take the data and return a problem."""
        problems = {}
        arguments = self.get_predefined_names()
        for name, function in list(names.items()):
            if not inspect.isfunction(function) or function.__module__ != "__main__":
                continue
            parameters = list(inspect.signature(function).parameters.values())
            keywords = {p.name: arguments[p.name] for p in parameters[2:] if p.name in arguments}
            positional = [arguments[key] for key in ("X", "y") if key in arguments and parameters]
            try:
                result = function(*deepcopy(positional), **keywords)
            except Exception:
                if is_required:
                    raise
                continue  # it has another purpose
            if _select_problems(dict(enumerate(result if isinstance(result, tuple) else [result]))):
                problems[name] = extract_problem(result, f"The result of {name}")
        return problems

    def judge_answer(self, student: str, answer: Answer, time_limit: float) -> Grade:
        if not (problems := _select_problems(answer)):
            raise ValueError(
                "No CVXPY problem was found. Assign it to a global name: primal, dual or problem."
            )
        judged = {name: self._judge_problem(p, time_limit / len(problems)) for name, p in problems.items()}
        feedback = "\n\n".join(f"{name}\n{'-' * len(name)}\n{g.feedback}" for name, (g, _) in judged.items())
        sides = {side for grade, side in judged.values() if grade.outcome == CORRECT}
        failures = [(name, grade) for name, (grade, _) in judged.items() if grade.outcome != CORRECT]
        expected = {"any": [], "both": ["primal", "dual"]}.get(self.require, [self.require])
        missing = [side for side in expected if side not in sides]
        wrong = [(name, grade) for name, grade in failures if grade.outcome == INCORRECT]
        if not missing and sides and (expected or not failures):
            return Grade(
                CORRECT, f"The {' and the '.join(sorted(sides, reverse=True))}: correct.", 1.0, feedback
            )
        if len(wrong) < len(failures) and (missing or not wrong):
            name, grade = next(pair for pair in failures if pair not in wrong)
            return Grade(UNDECIDED, f"{name}: {grade.reason}", None, feedback)
        if sides and not missing and not all(name in PROBLEM_NAMES for name, _ in wrong):
            reason = f"Of several problems, {wrong[0][0]} is incorrect, but it may not be meant as an answer."
            return Grade(UNDECIDED, reason, None, feedback)
        reason = f"{wrong[0][0]}: {wrong[0][1].reason}" if wrong else f"The {missing[0]} is missing."
        score = 1 - (len(missing) / len(expected) if expected else len(failures) / len(judged))
        return Grade(INCORRECT, reason, score, f"{reason}\n\n{feedback}")


@dataclass(frozen=True, kw_only=True)
class FormulationAssignment(ProblemAssignment):
    """One of karush's problems on data, as a CVXPY problem or as the numbers of its solution."""

    problem: Formulation
    X: Matrix
    y: Array | None
    tol: float

    def __str__(self) -> str:
        return str(self.problem)

    def load_dependencies(self) -> None:
        import_module("karush.auditing.submissions")
        solve(self.problem, self.X, self.y)

    def get_predefined_names(self) -> dict[str, object]:
        parameters = {name: v for name, v in vars(self.problem).items() if isinstance(v, float)}
        return (
            {"X": self.X, "y": self.y}
            | parameters
            | ({"C": parameters["lam"]} if "lam" in parameters else {})
        )

    def judge_answer(self, student: str, answer: Answer, time_limit: float) -> Grade:
        if not answer or _select_problems(answer):
            return super().judge_answer(student, answer, time_limit)
        if self.require != "any":
            return Grade(UNREADABLE, "This assignment asks for a CVXPY problem, in a .py or .ipynb file.")
        values = select_answer(answer, self.X.shape[0])
        return self._audit_answer(time_limit, tol=self.tol, **values)[0]

    def _judge_problem(self, problem: cp.Problem, time_limit: float) -> tuple[Grade, str]:
        return self._audit_answer(time_limit, submission=problem)

    def _audit_answer(self, time_limit: float, **arguments: Any) -> tuple[Grade, str]:
        result = audit(self.problem, self.X, self.y, time_limit=time_limit, **arguments)
        outcome = CORRECT if result.optimal else INCORRECT if result.is_decided else UNDECIDED
        grade = _build_grade(outcome, result.format_summary(), result.diagnosis, str(result))
        return grade, "dual" if result.is_dual_submission else "primal"


@dataclass(frozen=True, kw_only=True)
class PairAssignment(ProblemAssignment):
    """The dual, or another form, of a lecturer's own CVXPY problem."""

    primal: cp.Problem

    def __str__(self) -> str:
        return f"a CVXPY problem ({self.require})"

    def _judge_problem(self, problem: cp.Problem, time_limit: float) -> tuple[Grade, str]:
        report = verify(self.primal, problem, time_limit=time_limit)
        outcome = CORRECT if report.equivalent else UNDECIDED if report.verdict == INCONCLUSIVE else INCORRECT
        grade = _build_grade(outcome, report.format_summary(), report.diagnosis, str(report))
        return grade, "dual" if report.relation == "dual" else "primal"


def _build_grade(outcome: str, summary: str, diagnosis: list[str], feedback: str) -> Grade:
    score = None if outcome == UNDECIDED else float(outcome == CORRECT)
    return Grade(outcome, diagnosis[0] if outcome == INCORRECT and diagnosis else summary, score, feedback)


def _select_problems(names: Mapping[Any, Any]) -> dict[str, cp.Problem]:
    """Each problem once, under its first name."""
    problems = {name: v.problem if isinstance(v, Declaration) else v for name, v in names.items()}
    first = {id(v): name for name, v in reversed(problems.items()) if isinstance(v, cp.Problem)}
    return {name: problem for name, problem in problems.items() if name in first.values()}
