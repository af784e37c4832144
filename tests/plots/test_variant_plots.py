"""The plots of the SVM variants and of fitted estimators, against scikit-learn's solutions."""

import base64
import io

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from PIL import Image
from sklearn import svm

import karush as ks
from tests.plots.test_plots import draw_plot, find_artist, get_points

RANDOM = np.random.default_rng(1)
X = RANDOM.normal(size=(40, 3))
TARGETS = np.sin(2 * X[:, 0]) + 0.3 * RANDOM.normal(size=40)
LABELS = np.where(TARGETS > 0, 1, -1)
RBF = ks.RBF(gamma=0.5)
CASES = [
    (ks.EpsilonRegression(lam=2, epsilon=0.2, kernel=RBF), TARGETS),
    (ks.OneClass(nu=0.3, kernel=RBF), None),
    (ks.SquaredHinge(lam=2), LABELS),
    (ks.NuMargin(kernel=RBF), LABELS),
    (ks.Penalized(fit_intercept=False), LABELS),
]


def get_vertices(ax, label):
    return np.vstack(find_artist(ax, label).get_segments())


@pytest.mark.slow
@pytest.mark.parametrize("column_count", [1, 3])
@pytest.mark.parametrize("is_estimator", [False, True])
def test_the_tube_and_its_slacks_match_libsvm(column_count, is_estimator):
    rows = X[:, :column_count]
    options = {"C": 2, "epsilon": 0.2, "gamma": 0.5}
    reference = svm.SVR(**options, tol=1e-9).fit(rows, TARGETS)
    fitted = ks.SVR(**options).fit(rows, TARGETS) if is_estimator else ks.solve(CASES[0][0], rows, TARGETS)
    ax = draw_plot(ks.plots.boundary, fitted, *[rows, TARGETS] * is_estimator)
    predict = reference.predict if column_count == 1 else np.ravel
    edge = find_artist(ax, "tube").get_xydata()
    assert predict(edge[:, :1]) - edge[:, 1] == pytest.approx(0.2, abs=1e-4)
    ends = get_vertices(ax, "slack")[1::2]
    assert len(ends) == np.sum(abs(TARGETS - reference.predict(rows)) > 0.2001)
    assert abs(predict(ends[:, :1]) - ends[:, 1]) == pytest.approx(0.2, abs=1e-4)
    colours = np.vstack([c.get_facecolors() for c in ax.collections if c.get_zorder() == 3])
    assert np.sum((colours < 1).any(axis=1)) == len(reference.support_)


@pytest.mark.slow
def test_the_one_class_contour_matches_libsvm():
    rows = X[:, :2]
    f = svm.OneClassSVM(nu=0.3, gamma=0.5, tol=1e-9).fit(rows).decision_function
    for arguments in [ks.solve(CASES[1][0], rows)], [ks.OneClassSVM(nu=0.3, gamma=0.5).fit(rows), rows]:
        ax = draw_plot(ks.plots.boundary, *arguments)
        assert f(get_vertices(ax, "boundary")) == pytest.approx(0, abs=2e-3)
        assert len(get_vertices(ax, "slack")) == 2 * np.sum(f(rows) < -1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(("problem", "y"), CASES, ids=[str(problem) for problem, _ in CASES])
def test_weighted_multipliers_lie_on_the_curve_of_the_kkt_conditions(problem, y):
    solution = ks.solve(problem, sp.csr_array(X), y, weights=np.arange(40) % 3)
    ax = draw_plot(ks.plots.staircase, solution)
    corners = ax.lines[0].get_xydata() @ [1, 1j]
    points = (get_points(ax) @ [1, 1j])[:, None]
    detours = abs(points - corners[:-1]) + abs(points - corners[1:]) - abs(np.diff(corners))
    assert len(points) == 26
    assert detours.min(axis=1).max() < 1e-8
    assert "(" not in draw_plot(ks.plots.boundary, solution).get_title()


@pytest.mark.parametrize(("problem", "y"), [*CASES[:3], CASES[4]], ids=lambda value: str(value)[:12])
def test_a_plot_without_meaning_is_refused(problem, y):
    solution = ks.solve(problem, X, y)
    messages = {ks.plots.hulls: "no meaning", ks.plots.probabilities: "no probabilities", ks.plots.gap: "SMO"}
    for plot, message in messages.items():
        with pytest.raises(ValueError, match=message):
            plot(solution)


@pytest.mark.slow
@pytest.mark.parametrize(
    "estimator", [ks.SVC(), ks.NuSVC(), ks.LinearSVC(), ks.KernelLogisticRegression()], ids=str
)
def test_many_classes_get_coloured_regions(estimator):
    rows = X[:, :2]
    y = np.digitize(rows[:, 0] + 0.2 * TARGETS, [-0.6, 0, 0.6])
    ax = draw_plot(ks.plots.boundary, estimator.fit(rows, y), rows, y)
    regions = [c for c in ax.collections if getattr(c, "filled", False)]
    assert len(regions) == 4
    for code, region in enumerate(regions):
        is_inside = region.get_paths()[0].contains_points(rows)
        assert np.mean(is_inside == (estimator.predict(rows) == code)) >= 0.95


@pytest.mark.slow
def test_the_columns_of_a_frame_are_matched_by_name():
    frame = pd.DataFrame(X[:, :2], columns=["u", "v"])
    ax = draw_plot(ks.plots.boundary, ks.SVCCV(cv=2).fit(frame, LABELS), frame[["v", "u"]], LABELS)
    assert ax.get_xlabel() == "u"
    assert sorted(get_points(ax)[:, 0]) == sorted(frame.u)


def test_an_estimator_needs_its_data_and_new_data_has_no_multipliers():
    estimator = ks.SVC().fit(X, LABELS)
    errors = {"Pass X": [estimator], "not a fitted": [ks.SVC(), X], "classes": [estimator, X, 2 * LABELS]}
    for message, arguments in errors.items():
        with pytest.raises(ValueError, match=message):
            ks.plots.boundary(*arguments)
    legend = draw_plot(ks.plots.boundary, estimator, X[::-1], LABELS[::-1]).get_legend()
    assert not any("α" in text.get_text() for text in legend.get_texts())


@pytest.mark.slow
def test_a_notebook_gets_twice_the_resolution_and_no_setting_changes(monkeypatch):
    published = []
    monkeypatch.setattr("IPython.display.publish_display_data", lambda *bundle: published.append(bundle))
    figure = ks.plots.losses().figure
    dpi = matplotlib.rcParams["figure.dpi"]
    figure._ipython_display_()
    plt.close(figure)
    ((data, metadata),) = published
    with Image.open(io.BytesIO(base64.b64decode(data["image/png"]))) as image:
        assert image.width // 2 == metadata["image/png"]["width"] > 500
    assert figure.dpi == matplotlib.rcParams["figure.dpi"] == dpi
