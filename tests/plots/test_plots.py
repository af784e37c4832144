import io

import matplotlib
import numpy as np
import pytest
import scipy.sparse as sp
from matplotlib.figure import Figure
from PIL import Image
from sklearn.svm import SVC

import karush as ks
from karush.cli import main
from karush.plots.geometry import compute_hull_vertices

RANDOM = np.random.default_rng(0)
Y = np.resize([-1, 1], 30)
WIDE = RANDOM.normal(size=(30, 50)) + 0.3 * Y[:, None]
CASES = {
    "one column": (ks.Penalized(kernel="rbf"), WIDE[:, :1], Y),
    "constant": (ks.Penalized(), np.ones((30, 2)), Y),
    "two rows": (ks.MaxMargin(), [[0, 0, 0], [1, 1, 1]], [0, 1]),
    "sparse": (ks.SlackBudget(budget=3), sp.csr_array(WIDE * (WIDE > 1)), Y),
    "loose budget": (ks.SlackBudget(budget=100), WIDE[:, :2], Y),
    "precomputed": (ks.DualQP(kernel="precomputed"), WIDE @ WIDE.T, Y),
    "assumed": (ks.DualQP(kernel=ks.AssumePSD("precomputed")), np.eye(2), [0, 1]),
    "lasso": (ks.HingeLoss(ridge=1, penalty="l1"), WIDE, Y),
    "unpenalised": (ks.Logistic(ridge=0), WIDE[:, :2], Y),
    "three classes": (ks.KernelLogistic(), WIDE, np.arange(30) % 3),
    "three classes, flat": (ks.KernelLogistic(), WIDE[:, :2], np.arange(30) % 3),
    "three classes, one column": (ks.KernelLogistic(), WIDE[:, :1], np.arange(30) % 3),
}


def draw_plot(plot, *arguments, projection=None, **options):
    ax = Figure().add_subplot(projection=projection)
    assert plot(*arguments, ax=ax, **options) is ax
    ax.figure.savefig(io.BytesIO(), format="raw", dpi=20)
    assert ax.get_xlabel()
    assert ax.get_ylabel()
    return ax


def find_artist(ax, label):
    (artist,) = (artist for artist in ax.get_children() if str(artist.get_label()).startswith(label))
    return artist


def get_points(ax):
    return np.vstack([np.array(c.get_offsets()) for c in ax.collections if c.get_zorder() == 3])


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_every_kind_of_solution_is_drawn_and_no_setting_changes(case):
    solution = ks.solve(*CASES[case])
    settings = matplotlib.rcParams.copy()
    plots = [ks.plots.boundary, ks.plots.staircase]
    plots += [ks.plots.probabilities] * (solution.xi is None)
    plots += [ks.plots.hulls] * bool(solution.xi is not None and solution.lam)
    for plot in plots:
        points = get_points(draw_plot(plot, solution))
        assert points.shape == (len(solution.alpha), 2)
        assert np.isfinite(points).all()
    assert dict.items(matplotlib.rcParams) == dict.items(settings)


def test_boundary_and_slacks_are_where_another_solver_puts_them():
    X, y = ks.load("overlapping")
    f = SVC(kernel="linear", tol=1e-8).fit(X, y).decision_function
    ax = draw_plot(ks.plots.boundary, ks.solve(ks.Penalized(), X, y))
    assert np.abs(f(np.vstack(find_artist(ax, "boundary").get_segments()))).max() < 1e-4
    has_slack = y * f(X) < 1 - 1e-4
    assert f(np.array(find_artist(ax, "slack").get_segments())[:, 1]) == pytest.approx(y[has_slack], abs=1e-4)


def test_weighted_rows_lie_on_the_staircase():
    solution = ks.solve(ks.Penalized(lam=2), WIDE[:, :3], Y, weights=np.arange(30) % 4)
    m, alpha = get_points(draw_plot(ks.plots.staircase, solution)).T
    assert len(m) == 22
    assert alpha[m < 1 - 1e-9] == pytest.approx(2)
    assert not alpha[m > 1 + 1e-9].any()


@pytest.mark.slow
def test_hulls_distances_and_overlaps_have_their_closed_forms():
    solution = ks.solve(ks.MaxMargin(), [[0, -1], [0, 3], [2, 0], [3, 1]], [0, 0, 1, 1])
    nearest = find_artist(draw_plot(ks.plots.hulls, solution), "nearest").get_xydata()
    assert nearest.ravel() == pytest.approx([0, 0, 2, 0], abs=1e-9)
    reduced = compute_hull_vertices(np.array([[0.0, 0], [2, 0], [0, 2]]), np.full(3, 0.5))
    assert set(map(tuple, reduced)) == {(1, 0), (0, 1), (1, 1)}
    for beta, point in ([3, 4], [3, 4]), ([3, 0, 4], [3, 7, 4]):
        assert "+4" in [text.get_text() for text in draw_plot(ks.plots.distance, beta, -5, point).texts]
    X = [[0, 0], [2, 2], [0, 2], [2, 0]]
    y = [0, 0, 1, 1]
    with pytest.raises(ks.NoSolutionError) as caught:
        ks.solve(ks.MaxMargin(), X, y)
    assert find_artist(
        draw_plot(ks.plots.overlap, X, y, caught.value.witness), "a point"
    ).get_xydata() == pytest.approx(1)


@pytest.mark.slow
@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array, lambda X: X + 1e8])
def test_overlap_accepts_an_infeasibility_certificate_and_no_other_weights(convert):
    X = convert(WIDE[:, :3])
    with pytest.raises(ks.NoSolutionError) as caught:
        ks.solve(ks.MaxMargin(), X, Y)
    assert draw_plot(ks.plots.overlap, X, Y, caught.value.witness).get_title() == "The hulls overlap"
    with pytest.raises(ValueError, match="does not show an overlap"):
        draw_plot(ks.plots.overlap, X, Y, np.ones(30))


def test_hulls_of_an_early_iterate_are_marked_not_optimal():
    solution = ks.SMO(ks.Penalized(), *ks.load("moons")).step().solution
    assert "not optimal" in draw_plot(ks.plots.hulls, solution).get_title()


@pytest.mark.slow
def test_kernel_plots_match_numpy():
    X, y = ks.load("xor")
    ordered = X[np.argsort(y, kind="stable")]
    assert np.allclose(draw_plot(ks.plots.gram, "linear", X, y).images[0].get_array(), ordered @ ordered.T)
    smallest = find_artist(draw_plot(ks.plots.eigenvalues, "sigmoid", X), "negative").get_ydata()[-1]
    assert smallest == pytest.approx(np.linalg.eigvalsh(np.tanh(X @ X.T))[0])
    for phi in ks.features.interaction, ks.Polynomial(degree=2):
        low, high = (
            line.get_data_3d()[2]
            for line in draw_plot(ks.plots.feature_map, phi, X, y, projection="3d").lines
        )
        assert np.all(np.outer(low, high) < 0)


@pytest.mark.slow
def test_losses_and_path_match_their_closed_forms():
    m, loss = find_artist(draw_plot(ks.plots.losses, bits=True), "logistic").get_data()
    assert loss == pytest.approx(np.log2(1 + np.exp(-m)))
    path = ks.path([[-1], [1]], [0, 1])  # α = min(lam, ½) and β = 2α
    lam, budget = find_artist(draw_plot(ks.plots.budget, path), "budget").get_data()
    assert budget == pytest.approx(np.maximum(2 - 4 * lam, 0), abs=1e-12)
    lam, fraction = find_artist(draw_plot(ks.plots.path, path), "a data point of y = +1").get_segments()[0].T
    assert fraction == pytest.approx(np.minimum(1, 0.5 / lam))


@pytest.mark.slow
def test_smo_bounds_close_on_the_optimum():
    problem = ks.Penalized(lam=3, kernel="rbf")
    data = ks.load("moons")
    smo = ks.SMO(problem, *data).run()
    optimum = ks.solve(problem, *data, solver="Clarabel").objective
    lower, upper = (
        find_artist(draw_plot(ks.plots.bounds, smo), name).get_ydata() for name in ("dual", "primal")
    )
    assert np.diff(lower).min() > -1e-10
    assert lower.max() <= optimum * (1 + 1e-8) <= upper.min() * (1 + 2e-8)
    assert {len(step.rows) for step in smo.history[1:]} == {2}
    assert find_artist(draw_plot(ks.plots.gap, smo.solution), "(upper").get_ydata()[-1] <= 1e-6
    with pytest.raises(ks.NoSolutionError):
        ks.SMO(ks.MaxMargin(), *ks.load("overlapping"))


def test_large_data_is_sampled_and_keeps_a_rare_class():
    y = np.arange(20_000) < 3
    ax = draw_plot(
        ks.plots.boundary, ks.solve(ks.Penalized(), RANDOM.normal(size=(len(y), 3)) + 9 * y[:, None], y)
    )
    assert "of 20,000 data points" in ax.get_title()
    assert len(get_points(ax)) < 2200
    assert np.count_nonzero(get_points(ax)[:, 1] > 0) == 3


@pytest.mark.slow
@pytest.mark.parametrize("command", ["solve", "verify", "path", "path --lam 1"])
def test_commands_write_a_picture_and_keep_names_as_text(command, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.csv").write_text("$\\no$,$^$,y\n0,0,$\\a$\n1,0,$\\a$\n3,1,_b\n4,2,_b\n")
    for file, status in ("a.png", 0), ("a.txt", 2), ("missing/a.png", 2):
        with pytest.raises(SystemExit) as stop:
            main([*command.split(), "a.csv", "--plot", file])
        assert stop.value.code == status
        assert bool(capsys.readouterr().out) == (status == 0)
    assert sorted(file.name for file in tmp_path.iterdir()) == ["a.csv", "a.png"]
    with Image.open("a.png") as image:
        assert np.std(image.convert("L")) > 10
