"""Sheets, their proved keys, and the checking of answers."""

import json
import random
import shlex
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

import karush as ks
from karush.cli import main
from tests.teaching.latex import compile_latex, requires_latex

SHEET = ks.exercise(1)


@pytest.mark.slow
def test_200_seeds_give_200_proved_keys_of_small_denominators():
    sheets = set()
    letters = set()
    for seed in range(200):
        sheet = ks.exercise(seed)
        key = sheet.key()
        assert all(question.proof.optimal for question in sheet.questions)
        for kind, answer in key.answers.items():
            assert sheet.check(kind, **answer).format_summary() == "Right."
            values = [v for part in answer.values() for v in np.ravel(part) if isinstance(v, Fraction)]
            assert all(v.denominator <= 32 for v in values)
        assert key.to_latex().isascii()
        sheets.add(str(sheet).partition("1. ")[2].partition("Checking")[0])
        letters.add(key.answers["kkt"]["condition"])
    assert len(sheets) == 200
    assert letters == set("ABCDEFG")


@pytest.mark.parametrize("kind", ["margin", "recover", "kkt", "budget", "xor"])
def test_a_wrong_key_is_refused(kind):
    sheet = ks.exercise(1, kind)
    question = sheet.question()
    question.point = replace(question.point, alpha=2 * question.point.alpha)
    with pytest.raises(ks.NotCertifiedError):
        sheet.key()


def test_a_seed_and_a_kind_fix_the_problem():
    assert SHEET.question("margin").X.tolist() == [[2, -1], [1, -1], [0, 3], [2, 0], [1, 3]]
    assert np.array_equal(ks.exercise(1, "xor").question().X, SHEET.question(5).X)
    assert "17/8" in str(SHEET.key())
    assert "17/8" not in str(SHEET) + SHEET.to_json() + SHEET.to_latex()


def test_any_valid_alpha_is_accepted():
    """In seed 1, the rows 0, 1, 2 and 4 lie on the margin, and x₀ − x₁ + x₂ − x₄ = 0."""
    assert SHEET.check("margin", alpha="2, 17/8, 0, 0, 1/8")
    assert SHEET.check("margin", alpha="1, 9/8, 1, 0, 9/8")
    negative = SHEET.check(1, alpha="3 25/8 -1 0 -7/8")
    assert "α ≥ 0 does not hold at rows 2 and 4" in negative.to_frame().feedback[0]


def test_any_valid_intercept_is_accepted():
    sheets = (ks.exercise(seed, "recover") for seed in range(30))
    sheet = next(s for s in sheets if len(s.question().y) == 4)
    question = sheet.question()
    low, high = map(Fraction, np.round(ks.solve(question.problem, question.X, question.y).beta0_interval, 9))
    assert low < high
    assert all(sheet.check(beta0=b) for b in (low, high, (low + 2 * high) / 3))
    assert not any(sheet.check(beta0=b) for b in (low - Fraction(1, 8), high + Fraction(1, 8)))


@pytest.mark.parametrize("margin", ["2/sqrt(17)", "2*sqrt(17)/17", "√(4/17)", "0.485", 2 / 17**0.5])
def test_a_root_can_be_written_in_many_ways(margin):
    assert SHEET.check("margin", margin=margin)


@pytest.mark.parametrize(
    ("kind", "answer", "feedback"),
    [
        ("margin", {"beta": [-2, -0.5]}, "sign"),
        ("margin", {"beta": "(4, 1)"}, "not the length"),
        ("margin", {"beta": "2, 1"}, "check β₂"),
        ("margin", {"beta0": "5/2"}, "sign"),
        ("margin", {"margin": "4/sqrt(17)"}, "full width"),
        ("margin", {"margin": "0.486"}, "three decimals"),
        ("margin", {"margin": "-2/sqrt(17)"}, "three decimals"),
        ("margin", {"alpha": "2, -17/8, 0, 0, 1/8"}, "products"),
        ("margin", {"alpha": "1, 2, 0, 0, 0"}, "yᵀα = 0"),
        ("recover", {"beta0": 1}, "slackness"),
        ("kkt", {"condition": "b"}, "holds"),
        ("budget", {"budget": 1}, "less slack"),
        ("budget", {"lam": 1}, "too large"),
        ("budget", {"gamma": "1/16"}, "λ = γ"),
        ("xor", {"f": 18}, "label"),
    ],
)
def test_feedback_names_what_is_wrong(kind, answer, feedback):
    result = SHEET.check(kind, **answer)
    assert not result.correct
    assert feedback in result.to_frame().feedback[0]


@pytest.mark.parametrize(
    "answer", [{}, {"lam": 1}, {"beta": "1"}, {"beta0": "1/0"}, {"beta0": "1e9999"}, {"margin": "1/sqrt(0)"}]
)
def test_an_unreadable_answer_is_bad_input(answer):
    with pytest.raises(ValueError, match=next(iter(answer), "nothing")):
        SHEET.check("margin", **answer)


def test_the_exercise_command(capsys, tmp_path):
    def run_command(line):
        with pytest.raises(SystemExit) as stop:
            main(["exercise", "--seed", "1", *shlex.split(line)])
        return stop.value.code, capsys.readouterr().out

    assert run_command("") == (0, f"{SHEET}\n")
    assert run_command("--key --format markdown") == (0, SHEET.key().to_markdown() + "\n")
    assert run_command(f"-o {tmp_path / 'a.tex'}") == (0, "")
    assert (tmp_path / "a.tex").read_text().startswith(r"\documentclass")
    assert run_command("--kind recover --answer beta=-1/2,1 --answer beta0=0")[0] == 0
    status, out = run_command("--kind recover --answer beta0=1/2 --json")
    assert (status, json.loads(out)["correct"]) == (1, False)
    for line in ("--answer beta0=0", "--kind sums", "--kind xor --answer 3", "--format pdf"):
        assert run_command(line)[0] == 2


@pytest.mark.slow
@requires_latex
def test_sheets_and_keys_compile(tmp_path):
    documents = [d for seed in range(8) for d in (ks.exercise(seed), ks.exercise(seed).key())]
    body = "\n\n".join(document.to_latex(standalone=False) for document in documents)
    latex = SHEET.to_latex().replace(r"\end{document}", body + "\n\\end{document}")
    assert "Overfull" not in compile_latex(latex, tmp_path)


def test_json_keys():
    expected = [
        (SHEET, ["summary", "seed", "text", "table"], ["kind", "X", "y", "asks for"]),
        (SHEET.key(), ["summary", "seed", "text", "table"], ["kind", "answer", "proved"]),
        (
            SHEET.check(1, beta0=0),
            ["summary", "correct", "missing", "table"],
            ["part", "correct", "feedback"],
        ),
    ]
    for result, keys, columns in expected:
        document = json.loads(result.to_json())
        assert list(document) == keys
        assert list(document["table"][0]) == columns


def test_global_random_state_is_unchanged():
    state = random.getstate()
    ks.exercise(2)
    assert random.getstate() == state


DUAL_SHEET = ks.exercise(1, "dual")


def test_dual_key_agrees_with_dualize():
    for seed in range(5):
        sheet = ks.exercise(seed, "dual")
        question = sheet.question()
        answer = sheet.key().answers["dual"]
        assert sheet.check(**answer).format_summary() == "Right."
        dual = ks.dualize(question.problem.declare(question.X, question.y).problem)
        dual.problem.solve("CLARABEL")
        assert np.allclose(dual.multipliers[0].value, np.array(answer["alpha"], dtype=float), atol=1e-5)


def write_dual_objective(question, template, use_labels=True):
    rows = question.X * (question.y[:, None] if use_labels else 1)
    sums = ["+".join(f"({c})alpha_{i}" for i, c in enumerate(column)) for column in rows.T]
    return template.format(total="α₀ + a1 + alpha[2]", square=f"(({sums[0]})² + ({sums[1]})^2)")


@pytest.mark.parametrize(
    ("template", "feedback"),
    [
        ("{total} − ½{square}", ""),
        ("-0.5 {square} + {total}", ""),
        ("{total} - {square}", "lacks the factor"),
        ("{square}/2 - ({total})", "minus the objective"),
        ("{total} + {square}/2", "sign"),
        ("-{square}/2", "missing"),
        ("a0", "It is not"),
    ],
)
def test_feedback_on_a_dual_objective(template, feedback):
    result = DUAL_SHEET.check(objective=write_dual_objective(DUAL_SHEET.question(), template))
    assert result.correct == (not feedback)
    assert feedback in result.to_frame().feedback[0]


def test_dual_equality_may_be_rearranged():
    y = DUAL_SHEET.question().y
    sides = ["+".join(f"2a{i}" for i in np.flatnonzero(y == label)) for label in (1, -1)]
    assert DUAL_SHEET.check(equality="=".join(sides))
    assert not DUAL_SHEET.check(equality="a0 + a1 + a2 = 0")
    assert not DUAL_SHEET.check(equality="0 = 0")


@pytest.mark.parametrize(
    "text", ["", "a3", "a0/0", "__import__('os')", "9^9^9", "(" * 30 + "a0" + ")^4" * 30]
)
def test_a_formula_that_is_no_polynomial_is_bad_input(text):
    with pytest.raises(ValueError, match="must be a formula"):
        DUAL_SHEET.check(objective=text)


def test_personal_sheet_shows_neither_secret_nor_seed():
    def get_rows(**arguments):
        return [question.X.tolist() for question in ks.exercise(**arguments).questions]

    secret = "twelve letters or more"
    sheet = ks.exercise(secret=secret, student="<b>$1_")
    assert sheet.seed is None
    assert not any(word in str(sheet) + sheet.to_json() for word in (secret, "seed"))
    assert "<b>" not in sheet.to_markdown() + sheet._repr_html_()
    assert r"\$1\_" in sheet.to_latex()
    rows = get_rows(secret=secret, student="Group 7")
    assert rows == get_rows(secret=secret, student="group_7")
    assert rows != get_rows(secret=secret, student="Group 8")
    assert rows != get_rows(secret=secret + "!", student="Group 7")
    for arguments in ({"secret": secret}, {"student": "a"}, {"secret": "short", "student": "a"}):
        with pytest.raises(ValueError, match="secret"):
            ks.exercise(**arguments)


def test_notation_with_w_b_and_c():
    sheet = ks.exercise(1, ["margin", "budget", "dual"], notation="w")
    key = sheet.key()
    assert not set("βλ") & set(f"{sheet}{key}{sheet.check(1, w='1, 1', b=7)}")
    assert "w = (2, 1/2)" in str(key)
    assert all(sheet.check(kind, **answer).missing == [] for kind, answer in key.answers.items())
    assert SHEET.check("margin", w="2, 1/2")


def test_key_holds_its_drawing():
    key = ks.exercise(1, "margin").key()
    assert all(f"{'●' if label > 0 else '○'}{i}" in str(key) for i, label in enumerate(SHEET.question(1).y))
    assert key._repr_html_().count("<line") == 3
    assert "image/svg+xml" in key.to_markdown()
    assert key.to_latex().count(r"\circle") == 5
