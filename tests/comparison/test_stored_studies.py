"""Which stored rows a study reuses: fingerprints, and studies that karush 0.1.0 wrote."""

import runpy
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import karush as ks
from karush.comparison.adapters import base as adapters
from karush.comparison.fingerprint import compute_fingerprint
from karush.comparison.running import run_study
from karush.comparison.specification import build_plan
from karush.comparison.store import Store

FIXTURES = Path(__file__).parents[1] / "fixtures"
SOURCE = (FIXTURES / "studies-v1" / "specifications.py").read_text(encoding="utf-8")
COMMENTED_SOURCE = SOURCE.replace("\ndef ", "\n# A comment.\ndef ").replace(
    "\n@data", "\n# A comment.\n@data"
)
RUN_COUNTS = {"formulations": 12, "solvers": 24, "preset": 5}
RUN_COUNTS |= dict.fromkeys(["function", "karush-function", "kernel", "subclass"], 1)
UNFAIR_COUNTS = dict.fromkeys(RUN_COUNTS, 0) | {"solvers": 2}
requires_fixture_bytecode = pytest.mark.skipif(
    sys.version_info[:2] != (3, 14), reason="the stored keys hash the bytecode of Python 3.14"
)


@pytest.fixture
def open_study(tmp_path, monkeypatch):
    """Copy a stored study on first use, and return its specification as `source` defines it."""

    def load_specification(name, source=SOURCE, python="3.14"):
        if not (tmp_path / "study.sqlite").exists():
            (FIXTURES / "studies-v1" / f"python-{python}" / name / "study.sqlite").copy_into(tmp_path)
            pin_versions(monkeypatch, tmp_path)
        (tmp_path / "specifications.py").write_text(source, encoding="utf-8")
        return runpy.run_path(str(tmp_path / "specifications.py"))["STUDIES"][name]

    return load_specification


def pin_versions(monkeypatch, directory):
    """Report the stored versions as installed, since a newer solver is rightly measured again."""
    entries = ", ".join(row.get("software", "") for row in Store.read_study(directory)[0]).split(", ")
    versions = {entry.partition(" ")[0]: entry for entry in entries}
    monkeypatch.setattr(adapters, "get_package_version", lambda name: versions.get(name, ""))


def count_missing_runs(specification, directory):
    with Store.open_for_writing(directory) as store:
        return len(store.set_plan(build_plan(specification)))


@pytest.mark.slow
@pytest.mark.parametrize("source", [SOURCE, COMMENTED_SOURCE], ids=["unchanged", "commented"])
@pytest.mark.parametrize("name", RUN_COUNTS)
@pytest.mark.parametrize("python", ["3.11", "3.14"])
def test_resuming_a_version_1_study_measures_only_its_unfair_rows(python, name, source, open_study, tmp_path):
    specification = open_study(name, source, python)
    expected = ks.load_study(tmp_path).to_frame()
    assert len(expected) == RUN_COUNTS[name]
    is_fair = expected.unfair == ""
    assert list(expected.solver[~is_fair]) == ["unscaled"] * UNFAIR_COUNTS[name]  # OSQP's "default"
    assert [run_study(specification, tmp_path)[1] for _ in range(2)] == [UNFAIR_COUNTS[name], 0]
    resumed = ks.load_study(tmp_path).to_frame()
    pd.testing.assert_frame_equal(resumed[is_fair], expected[is_fair], check_dtype=False)
    assert set(resumed.unfair) == {""}


@requires_fixture_bytecode
@pytest.mark.parametrize("name", RUN_COUNTS)
def test_only_rows_whose_key_cannot_be_recomputed_give_a_warning(name, open_study, tmp_path):
    assert count_missing_runs(open_study(name), tmp_path) == UNFAIR_COUNTS[name]
    has_warning = any("Matched by name" in warning for warning in ks.load_study(tmp_path).warnings)
    assert has_warning == (name in ("subclass", "karush-function"))


@requires_fixture_bytecode
@pytest.mark.parametrize(
    ("name", "old", "new", "expected"),
    [
        ("function", "INTERCEPT = -2.0", "INTERCEPT = -2.5", 1),
        ("function", "slope=1.0", "slope=2.0", 1),
        ("kernel", "B.T) ** 2", "B.T) ** 3", 1),
        ("subclass", "MeanSlack()", "MeanSlack(penalty_weight=5)", 1),
        ("subclass", "[4.0]]", "[5.0]]", 1),
        ("formulations", "gamma=0.5", "gamma=0.5 + 1e-12", 1),
        ("formulations", "X[:2]", "X[1:3]", 1),
        ("solvers", '"scaling": 0', '"scaling": 1', 8),
    ],
)
def test_a_change_since_version_1_is_measured(name, old, new, expected, open_study, tmp_path):
    assert count_missing_runs(open_study(name, SOURCE.replace(old, new)), tmp_path) == expected


def test_a_row_matched_by_name_is_bound_to_the_code_of_that_time(open_study, tmp_path):
    assert count_missing_runs(open_study("subclass"), tmp_path) == 0
    assert count_missing_runs(open_study("subclass", SOURCE.replace("1 - xi", "2 - xi")), tmp_path) == 1
    assert count_missing_runs(open_study("subclass", COMMENTED_SOURCE), tmp_path) == 0


@pytest.mark.parametrize("name", RUN_COUNTS)
def test_only_code_from_another_python_gives_a_warning(name, open_study, tmp_path):
    assert count_missing_runs(open_study(name, python="3.11"), tmp_path) == UNFAIR_COUNTS[name]
    has_warning = any("Matched by name" in warning for warning in ks.load_study(tmp_path).warnings)
    assert has_warning == (name not in ("formulations", "solvers", "preset"))


def test_a_new_version_of_a_solver_is_measured(open_study, tmp_path, monkeypatch):
    specification = open_study("solvers")
    get_version = adapters.get_package_version
    monkeypatch.setattr(
        adapters, "get_package_version", lambda name: get_version(name) + "1" * (name == "osqp")
    )
    assert count_missing_runs(specification, tmp_path) == 8


def test_a_version_1_study_is_read():
    frame = ks.load_study(FIXTURES / "study-v1").to_frame()
    assert len(frame) == 8
    np.testing.assert_allclose(frame[frame.solver == "native"].upper, [0.5, 0.5, 5e-9, 5e-9])
    assert list(frame[frame.false_claim].data.unique()) == ["large-units"]


USER_CODE = """
from dataclasses import dataclass
from functools import cached_property
import karush as ks
SCALE = 11
def compute_scale(step=12):
    class Local:
        offset: int = 13
    return SCALE + Local.offset
@dataclass(frozen=True, kw_only=True)
class Custom(ks.Penalized):
    weight: float = 14
    LEVELS = (15, 1)
    @property
    def scale(self): return 16 * compute_scale()
    @cached_property
    def shift(self): return 17
    @staticmethod
    def get_limit(): return 18
    def __call__(self): return 19
value = Custom(lam=20)
"""


def fingerprint_source(source, file="cell"):
    namespace = {"__name__": "__main__"}
    exec(compile(source, file, "exec"), namespace)
    return compute_fingerprint(namespace["value"])


def test_the_fingerprint_ignores_files_lines_and_docstrings():
    expected = fingerprint_source(USER_CODE)
    assert fingerprint_source("# A comment.\n" * 300 + USER_CODE, "another cell") == expected
    assert fingerprint_source(USER_CODE.replace("    weight:", '    "A docstring."\n    weight:')) == expected


@pytest.mark.parametrize(("old", "new"), [*((str(k), "99") for k in range(11, 21)), ("Penalized", "DualQP")])
def test_the_fingerprint_depends_on_all_of_the_code(old, new):
    assert fingerprint_source(USER_CODE.replace(old, new)) != fingerprint_source(USER_CODE)


def test_the_fingerprint_ignores_internal_names_and_new_parameters():
    @dataclass(frozen=True, kw_only=True)
    class Penalized:
        __module__ = "karush.core"
        lam: float = 1.0
        new_parameter: bool = True

    assert compute_fingerprint(Penalized(lam=2.0)) == compute_fingerprint(ks.Penalized(lam=2))
