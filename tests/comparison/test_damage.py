"""A damaged study names what was lost, keeps the rest, and is repaired by resuming it."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import karush as ks
from karush.comparison.specification import build_plan
from karush.comparison.store import Store

SPECIFICATION = {"data": "moons", "solvers": "native", "tolerances": 1e-6, "repeats": 40}


def resume_study(directory):
    """Store a row for each missing run, and return their repeats."""
    with Store.open_for_writing(directory) as store:
        tasks = store.set_plan(build_plan(SPECIFICATION))
        for task in tasks:
            store.add_row(task, {"outcome": "answered", "wall_time": 1000.5 + task.labels["repeat"]})
    return [task.labels["repeat"] for task in tasks]


@pytest.fixture
def path(tmp_path):
    resume_study(tmp_path)
    return tmp_path / "study.sqlite"


def test_a_changed_digit_is_named_and_measured_again(path):
    damaged = path.read_bytes().replace(b"1007.5", b"1007.6")
    path.write_bytes(damaged)
    study = ks.load_study(path.parent)
    assert list(study.to_frame().repeat) == [k for k in range(40) if k != 7]
    assert "native on moons, Penalized(lam=1), tolerance 1e-06, repeat 7" in study.warnings[0]
    assert path.read_bytes() == damaged
    with pytest.warns(UserWarning, match="1 row cannot be read.*repeat 7"):
        assert resume_study(path.parent) == [7]
    assert not ks.load_study(path.parent).warnings
    assert path.with_name("study.damaged.sqlite").read_bytes() == damaged


@pytest.mark.parametrize("lost_bytes", [300, 4096, 9000])
def test_a_truncated_file_keeps_its_intact_rows(path, lost_bytes):
    path.write_bytes(path.read_bytes()[:-lost_bytes])
    study = ks.load_study(path.parent)
    frame = study.to_frame()
    assert 10 < len(frame) < 40
    assert list(frame.wall_time) == list(1000.5 + frame.repeat)
    assert "cannot be read" in study.warnings[0]
    with pytest.warns(UserWarning, match="is damaged"):
        assert sorted([*resume_study(path.parent), *frame.repeat]) == list(range(40))


def test_a_damaged_plan_loses_no_row(path):
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("UPDATE plan SET key = 'x' WHERE position = 3")
    study = ks.load_study(path.parent)
    assert (len(study.to_frame()), "list of runs is incomplete" in study.warnings[0]) == (40, True)
    with pytest.warns(UserWarning, match="is damaged"):
        assert resume_study(path.parent) == []


def test_a_cut_row_of_version_1_is_named(tmp_path):
    path = (Path(__file__).parents[1] / "fixtures" / "study-v1" / "study.sqlite").copy_into(tmp_path)
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("UPDATE runs SET row = substr(row, 1, 400) WHERE rowid = 1")
    study = ks.load_study(tmp_path)
    assert len(study.to_frame()) == 7
    assert "1 row cannot be read: OSQP on" in study.warnings[0]
