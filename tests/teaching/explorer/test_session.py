import itertools
import json

import numpy as np
import pytest
from matplotlib.figure import Figure
from sklearn.svm import SVC

import karush as ks
from karush.teaching.explorer.scene import MAX_POINTS
from tests.teaching.explorer.data import X, Y

COMMAND_IDS = itertools.count()


def send_command(explorer, type, **fields):
    """Returns the frame that answers the command."""
    frames = []
    explorer._session.listeners[:] = [frames.append]
    explorer._session.handle_message(json.dumps({"id": next(COMMAND_IDS), "type": type, **fields}))
    return json.loads(frames[-1])


def list_failures(frame):
    conditions = frame["answer"]["certificate"]["conditions"]
    return {condition["name"]: set(condition["rows"]) for condition in conditions if not condition["holds"]}


def test_it_opens_on_a_dozen_separable_points_with_every_role():
    scene = ks.explore().scene
    assert len(scene.y) == 12
    assert set(scene.solution.roles) == {"outside the margin", "on the margin", "inside the margin"}
    assert ks.explore(lam=np.inf).scene.solution.certificate.optimal


def test_moving_a_point_solves_again_and_leaves_the_input_unchanged():
    scene = ks.explore(X, Y, lam=np.inf).scene
    scene.move(3, [0, 0])
    assert scene.solution.beta == pytest.approx([2, 0])
    assert X[3, 0] == 1
    with pytest.raises(ValueError, match="two finite numbers"):
        scene.move(3, [np.nan, 0])
    assert scene.X[3].tolist() == [0, 0]


@pytest.mark.slow
def test_refresh_solves_an_edited_scene_and_redraws_the_figure():
    explorer = ks.explore(X, Y, lam=np.inf, figure=Figure())
    explorer.scene.X *= 2
    explorer.refresh()
    assert explorer.scene.solution.beta == pytest.approx([0.5, 0])
    assert len(explorer.figure.axes) == 2
    explorer.scene.move(3, [-3, 0])
    explorer.refresh()
    assert "Infeasibility certificate" in explorer.figure.texts[0].get_text()


def test_settings_give_the_solution_of_scikit_learn():
    points, labels = ks.load("moons")
    explorer = ks.explore(points, labels)
    for name, value in [("gamma", 2.0), ("kernel", "linear"), ("kernel", "RBF"), ("lam", 15.0)]:
        frame = send_command(explorer, "set", name=name, value=value)
    expected = labels * SVC(C=15, gamma=2, tol=1e-8).fit(points, labels).decision_function(points)
    assert frame["answer"]["margins"] == pytest.approx(expected, abs=1e-3)


def test_one_gesture_is_one_undo_step_and_reset_can_be_undone():
    explorer = ks.explore(X, Y)
    for x in (0.8, 0.6, 0.4):
        send_command(explorer, "move", row=3, point=[x, 0], gesture="drag")
    send_command(explorer, "delete", row=0, gesture="click")
    assert send_command(explorer, "reset", gesture="reset")["X"] == X.tolist()
    assert len(send_command(explorer, "undo")["y"]) == 5
    assert send_command(explorer, "undo")["X"][3] == [0.4, 0]
    frame = send_command(explorer, "undo")
    assert (frame["X"], frame["canUndo"]) == (X.tolist(), False)


def test_deleting_every_point_leaves_a_message():
    explorer = ks.explore(X, Y)
    for _ in Y:
        send_command(explorer, "delete", row=0)
    frame = send_command(explorer, "smo", count=1)
    assert (frame["answer"], frame["message"]) == (None, "Add a point of each class.")
    send_command(explorer, "add", point=[0, 0], label=-1)
    assert send_command(explorer, "add", point=[2, 0], label=1)["answer"]["beta"] == pytest.approx([1, 0])


def test_inseparable_points_give_a_point_in_both_hulls():
    explorer = ks.explore(X, Y, lam=np.inf)
    frame = send_command(explorer, "move", row=3, point=[-1.6, 0])
    assert (explorer.scene.witness * Y) @ explorer.scene.X == pytest.approx([0, 0], abs=1e-12)
    assert -1.6 - 1e-9 <= frame["infeasibility"]["point"][0] <= -1 + 1e-9
    assert sorted(frame["infeasibility"]["hulls"][0]) == sorted(X[:3].tolist())
    assert "certified solution" in send_command(explorer, "boundary", beta0=0)["message"]


@pytest.mark.parametrize(
    ("lam", "beta", "beta0", "expected"),
    [
        (10, [1, 0], 0, {}),
        (10, [1, 0], 0.25, {"α·(m − 1 + ξ) = 0": {3}, "μ·ξ = 0": {0}}),
        (10, [1, 0.1], 0, {"β = Σαyx": set()}),  # rows 0 and 3 stay on the margin
        (np.inf, [1, 0], 0.25, {"m ≥ 1": {0}, "α·(m − 1) = 0": {0, 3}}),
        (np.inf, [2, 0], 0, {"β = Σαyx": set(), "α·(m − 1) = 0": {0, 3}}),
    ],
)
def test_a_moved_boundary_fails_the_expected_conditions(lam, beta, beta0, expected):
    explorer = ks.explore(X + 5, Y, lam=lam)
    frame = send_command(explorer, "boundary", beta=beta, beta0=beta0 - 5 * sum(beta))
    assert list_failures(frame) == expected
    assert frame["answer"]["certificate"]["optimal"] == (not expected)
    assert frame["answer"]["margins"] == pytest.approx(Y * (X @ beta + beta0))
    assert send_command(explorer, "undo")["mode"] == "solved"


def test_a_boundary_moved_within_the_intercept_interval_stays_optimal():
    explorer = ks.explore([[-1, 0], [1, 0]], [-1, 1], lam=0.25)  # β = (½, 0), and |β₀| ≤ ½ is optimal
    answer = send_command(explorer, "boundary", beta0=0.3)["answer"]
    assert (answer["beta0"], answer["certificate"]["optimal"]) == (pytest.approx(0.3), True)
    assert not send_command(explorer, "boundary", beta0=0.6)["answer"]["certificate"]["optimal"]


@pytest.mark.parametrize("loss", ["hinge", "logistic"])
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
def test_shifting_the_intercept_keeps_beta_stationary(kernel, loss):
    explorer = ks.explore(kernel=kernel, loss=loss)
    optimum = explorer.scene.solution
    assert send_command(explorer, "boundary", beta0=optimum.beta0)["answer"]["certificate"]["optimal"]
    frame = send_command(explorer, "boundary", beta0=optimum.beta0 + 0.5)
    assert frame["answer"]["margins"] == pytest.approx(optimum.margins + 0.5 * explorer.scene.y, abs=1e-5)
    assert list_failures(frame)
    assert not any(name.startswith("β") for name in list_failures(frame))


@pytest.mark.parametrize(
    "command",
    [
        {"type": "move", "row": -1, "point": [0, 0]},
        {"type": "move", "row": 0, "point": [0]},
        {"type": "move", "row": 0, "point": [None, 0]},
        {"type": "delete", "row": 6},
        {"type": "add", "point": [0, 0], "label": 0},
        {"type": "set", "name": "lam", "value": -1},
        {"type": "set", "name": "kernel", "value": "sigmoid"},
        {"type": "set", "name": "degree", "value": 100},
        {"type": "smo", "count": 10**9},
        {"type": "unknown"},
    ],
    ids=str,
)
def test_an_invalid_command_gets_a_message_and_changes_nothing(command):
    explorer = ks.explore(X, Y)
    expected = send_command(explorer, "sync")
    frame = send_command(explorer, **command)
    assert frame["message"]
    assert frame | {"message": "", "acknowledged": ""} == expected | {"acknowledged": ""}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": np.c_[X, X], "y": Y}, "two columns"),
        ({"X": X}, "both X and y"),
        ({"X": np.zeros((MAX_POINTS + 2, 2)), "y": np.resize([0, 1], MAX_POINTS + 2)}, "up to 1,000"),
        ({"kernel": "sigmoid"}, "linear, polynomial and RBF"),
        ({"loss": "logistic", "lam": np.inf}, "finite lam"),
    ],
)
def test_invalid_arguments_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        ks.explore(**arguments)


def test_a_failed_export_keeps_the_existing_file(tmp_path):
    path = tmp_path / "page.html"
    path.write_text("kept")
    with pytest.raises(ValueError, match="needs the hinge loss"):
        ks.explore(loss="logistic").save_html(path)
    assert path.read_text() == "kept"
