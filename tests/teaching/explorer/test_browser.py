"""The three hosts in headless Chromium, driven by real mouse, touch and key events."""

import re
import shutil
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect
from sklearn.svm import SVC

import karush as ks
from benchmarks.explorer_hosts import (
    TIMEOUT_SECONDS,
    ExplorerPage,
    launch_browser,
    run_jupyterlab,
    run_server,
)
from karush.cli import main
from tests.teaching.explorer.data import X, Y

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed"),
]
expect.set_options(timeout=1000 * TIMEOUT_SECONDS)

COLUMN_NAMES = ["</script><img src=x>", "{{ 1 + 1 }}"]
CLASS_NAMES = ["<b>", "<script>"]
DESKTOP = {"width": 1280, "height": 900}


class Tester(ExplorerPage):
    __test__ = False

    def drag_mouse(self, start, end):
        self.page.mouse.move(*self.get_pixel(start))
        self.page.mouse.down()
        self.page.mouse.move(*self.get_pixel(end), steps=3)
        self.page.mouse.up()
        self.wait_until_idle()

    def drag_finger(self, start, end):
        session = self.page.context.new_cdp_session(self.page)
        pixels = np.linspace(self.get_pixel(start), self.get_pixel(end), 4)
        for type, (x, y) in zip(["touchStart", *["touchMove"] * 3], pixels, strict=True):
            session.send("Input.dispatchTouchEvent", {"type": type, "touchPoints": [{"x": x, "y": y}]})
        session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
        self.wait_until_idle()

    def click_point(self, point, **options):
        self.page.mouse.click(*self.get_pixel(point), **options)
        self.wait_until_idle()

    def press_keys(self, *keys):
        self.root.locator(".ks-plane").focus()
        for key in keys:
            self.page.keyboard.press(key)
        self.wait_until_idle()

    def get_value(self, name):
        return parse_numbers(self.root.locator(f"[data-name={name}] dd").inner_text())

    def get_column(self, heading):
        cells = self.root.locator(f'td[data-column="{heading}"]:visible').all_inner_texts()
        return parse_numbers(" ".join(cells))

    def list_failures(self):
        return set(self.root.locator(".ks-formulas [data-holds=false]").all_inner_texts())

    def get_curve(self, name):
        """The visible vertices of a curve in the plane, in data coordinates."""
        pixels = np.reshape(
            parse_numbers(self.root.locator(f".ks-plane .ks-{name}").get_attribute("d")), (-1, 2)
        )
        origin = np.array(self.get_pixel((0, 0)))
        area = self.root.locator(".ks-plane .ks-area").bounding_box()
        pixels = pixels[np.all((pixels >= 0) & (pixels <= area["width"]), axis=1)]
        return (pixels + np.array([area["x"], area["y"]]) - origin) / (self.get_pixel((1, 1)) - origin)


def parse_numbers(text):
    return [float(number) for number in re.findall(r"-?[\d.]+(?:e-?\d+)?", text.replace("−", "-"))]


@pytest.fixture(scope="module")
def browser():
    with launch_browser() as browser:
        yield browser


@pytest.fixture(scope="module")
def data_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("explorer") / "points.csv"
    pd.DataFrame(X, columns=COLUMN_NAMES).assign(y=np.repeat(CLASS_NAMES, 3)).to_csv(path, index=False)
    return path


@pytest.fixture(scope="module")
def server_url(data_path):
    with run_server(data_path, "--lam", 10) as (_, url):
        yield url


@pytest.fixture(scope="module")
def file_url(data_path):
    path = data_path.with_suffix(".html")
    with pytest.raises(SystemExit, match="0"):
        main(["explore", str(data_path), "--lam", "10", "--html", str(path)])
    return path.as_uri()


@contextmanager
def open_tester(browser, url, viewport=DESKTOP):
    is_file = url.startswith("file:")
    with browser.new_context(viewport=viewport, has_touch=True, offline=is_file) as context:
        tester = Tester(context.new_page())
        requests = []
        tester.page.on("request", lambda request: requests.append(request.url))
        tester.open_url(url)
        tester.click_button("Reset")  # the tests share one server
        yield tester
        assert tester.errors == []
        assert requests == [url]


@pytest.fixture
def server(browser, server_url):
    with open_tester(browser, server_url) as tester:
        yield tester


@pytest.fixture(params=["server_url", "file_url"])
def host_url(request):
    return request.getfixturevalue(request.param)


def check_labels_stay_text(tester):
    text = tester.root.text_content()
    assert all(name in text for name in COLUMN_NAMES + CLASS_NAMES)
    assert tester.root.locator("script, img, b").count() == 0


def check_points_move(tester):
    for drag in (tester.drag_mouse, tester.drag_finger):
        drag((1, 0), (0, 0))
        assert tester.get_verdict() == "Optimal"
        assert tester.get_value("beta") + tester.get_value("beta0") == pytest.approx([2, 0, 1], abs=0.05)
        tester.click_button("Undo")
        assert tester.get_value("beta") == [1, 0]
    tester.press_keys("Escape", "n", *["ArrowRight"] * 5)  # by a tenth of the plot's width, which is 4.96
    assert tester.get_value("width") == pytest.approx([2 - 0.496], abs=0.01)
    tester.press_keys("z")
    assert tester.get_value("width") == [2]


def check_boundary_moves(tester):
    for drag in (tester.drag_mouse, tester.drag_finger):
        drag((0, 1), (-0.25, 1))
        assert tester.get_value("beta0") == pytest.approx([0.25], abs=0.02)
        assert tester.get_verdict() == "Not optimal: complementary slackness fails"
        assert tester.list_failures() == {"α·(m − 1 + ξ) = 0 (worst: 3)", "μ·ξ = 0 (worst: 0)"}
        assert tester.get_value("upper") == pytest.approx([0.5 + 10 * 0.25], abs=0.2)
        assert tester.get_value("lower") == [0.5]
        tester.click_button("Solve")
    tester.press_keys("b", "ArrowLeft", "ArrowLeft")  # 6° about the origin
    assert tester.get_value("beta") == pytest.approx([np.cos(np.pi / 30), np.sin(np.pi / 30)], abs=1e-3)
    assert tester.list_failures() >= {"β = Σαyx"}
    tester.press_keys("z")
    assert tester.get_verdict() == "Optimal"


def check_pointing_marks_all_panels(tester):
    def expect_marked_row(row):
        expect(tester.root.locator(f'.ks-chart[data-active-row="{row}"]')).to_have_count(2)
        expect(tester.root.locator("tr[aria-current=true]")).to_have_attribute("data-row", str(row))

    tester.page.mouse.move(*tester.get_pixel(X[4]))
    expect_marked_row(4)
    tester.root.locator('tr[data-row="2"]').hover()
    expect_marked_row(2)
    tester.page.mouse.move(*tester.get_pixel((1, 0.05), "staircase"))  # m = 1 and α/λ = 0.5/10
    expect(tester.root.locator("tr[aria-current=true] [data-column=α]")).to_have_text("0.5")


def test_labels_marks_and_a_moved_boundary(browser, host_url):
    with open_tester(browser, host_url) as tester:
        check_labels_stay_text(tester)
        check_pointing_marks_all_panels(tester)
        check_boundary_moves(tester)


def test_the_hard_margin_hides_the_slack_and_can_lose_primal_feasibility(browser, host_url):
    with open_tester(browser, host_url) as tester:
        assert tester.get_column("μ") == [9.5, 10, 10, 9.5, 10, 10]
        tester.click_button("Hard margin")
        assert not re.search("[ξμ∞]|λ =", tester.root.inner_text())
        tester.drag_mouse((1, 1), (1.6, 1))  # the margin f = 1
        assert tester.get_value("beta") == pytest.approx([1 / 1.6, 0], abs=0.02)
        assert "primal feasibility" in tester.get_verdict()
        tester.click_button("Solve")
        tester.drag_mouse((0, 2.232), (1, 2.232))  # the upper handle, about the lower one
        beta = tester.get_value("beta")
        assert beta[1] / beta[0] == pytest.approx(-1 / 4.464, abs=0.02)


def test_smo_steps_to_the_optimum(browser, host_url):
    with open_tester(browser, host_url) as tester:
        tester.click_button("SMO step")
        assert tester.get_column("α") == [0] * 6
        assert tester.get_verdict().startswith("Not optimal")
        tester.click_button("SMO step")
        assert (
            np.count_nonzero(tester.get_column("α")) == tester.root.locator("tr[data-mark=smo]").count() == 2
        )
        for _ in range(5):
            tester.click_button("10 steps")
        assert tester.get_verdict() == "Optimal"
        assert tester.get_column("α") == pytest.approx([0.5, 0, 0, 0.5, 0, 0], abs=1e-3)


def test_points_move_by_mouse_touch_and_keys(server):
    check_points_move(server)


def test_points_are_added_relabelled_and_deleted(server):
    server.click_button("Add +1")
    server.page.touchscreen.tap(*server.get_pixel((0.5, 1)))
    expect(server.root.locator("tbody tr:visible")).to_have_count(7)
    assert server.get_column("y") == [*Y, 1]
    server.click_point((0.5, 1), click_count=2)
    assert server.get_column("y") == [*Y, -1]
    server.click_point((0.5, 1), button="right")
    assert server.get_column("y") == [*Y]
    server.press_keys("n", "r", "n", "Delete")
    assert server.get_column("y") == [1, -1, 1, 1, 1]
    server.click_button("Delete")
    server.click_point(X[2])
    assert "Add a point of each class." in server.root.inner_text()


def test_inseparable_points_show_the_infeasibility_certificate(server):
    server.click_button("Hard margin")
    server.drag_mouse((1, 0), (-1.6, 0))
    assert server.get_verdict().startswith("Infeasible")
    assert -1.65 < server.get_curve("star").mean(axis=0)[0] < -0.95
    server.click_button("RBF")
    assert server.get_verdict() == "Optimal"
    server.click_button("Logistic")
    assert min(server.get_column("α")) > 0


def test_a_phone_shows_everything_without_horizontal_scrolling(browser, server_url):
    with open_tester(browser, server_url, {"width": 360, "height": 740}) as tester:
        tester.page.evaluate("scrollTo(0, 0)")
        tester.drag_finger((1, 0), (1, 1.5))  # a vertical drag on a point must not scroll the page
        assert tester.get_value("beta")[1] > 0.1
        assert tester.page.evaluate("[document.documentElement.scrollWidth, scrollY]") == [360, 0]


def test_the_file_steps_through_the_breakpoints_and_says_what_needs_python(browser, tmp_path):
    path = tmp_path / "line.html"
    ks.explore([[-3, 0], [-1, 0], [1, 0], [3, 0]], [-1, -1, 1, 1]).save_html(path)
    with open_tester(browser, path.as_uri()) as tester:
        for expected in (1 / 2, 1 / 6, 1 / 24):
            tester.click_button("Previous breakpoint")
            lam = parse_numbers(tester.root.locator(".ks-lam .ks-value").inner_text())
            assert lam == pytest.approx([expected], rel=5e-3)
        tester.root.get_by_role("slider", name="λ").press("Home")  # λ = 1/96, so β = 8λ and |β₀| ≤ 1 − 3β
        expect(tester.root).to_contain_text("Any β₀ from −0.75 to 0.75 is optimal.")
        tester.drag_mouse((3, 0), (3, 2))
        expect(tester.root.locator(".ks-verdict")).to_contain_text("needs Python")
        assert tester.get_value("beta") == pytest.approx([1 / 12, 0], abs=1e-4)


def test_the_file_agrees_with_scikit_learn_between_breakpoints(browser, tmp_path):
    points, labels = (array[::3] for array in ks.load("moons"))
    path = tmp_path / "moons.html"
    ks.explore(points, labels, kernel=ks.RBF(gamma=1)).save_html(path)
    with open_tester(browser, path.as_uri()) as tester:
        slider = tester.root.get_by_role("slider", name="λ")
        for name, kernel in [("Linear", "linear"), ("Polynomial", "poly"), ("RBF", "rbf")]:
            tester.click_button(name)
            for fraction in (0.35, 0.6):
                slider.click(position={"x": fraction * slider.bounding_box()["width"], "y": 10})
                tester.wait_until_idle()
                lam = 10 ** float(slider.input_value())
                reference = SVC(C=lam, kernel=kernel, gamma=1, coef0=1, tol=1e-9).fit(points, labels)
                g = reference.decision_function(points) - reference.intercept_
                coefficients = reference.dual_coef_[0]
                dual_value = np.abs(coefficients).sum() - coefficients @ g[reference.support_] / 2
                margins = labels * (g + tester.get_value("beta0"))  # β₀ need not be unique
                rows = np.array(tester.get_column("i"), dtype=int)
                assert tester.get_verdict() == "Optimal"
                assert tester.get_column("m") == pytest.approx(margins[rows], abs=0.012)
                assert tester.get_value("upper") == pytest.approx([dual_value], rel=1e-5)
            if kernel != "linear":  # a straight line has no visible vertex
                g = reference.decision_function(tester.get_curve("boundary")) - reference.intercept_
                assert np.abs(g + tester.get_value("beta0")).max() < 0.05


def test_the_widget_in_jupyterlab(browser, data_path):
    cells = [
        "import karush as ks\n"
        "dataset = ks.read('points.csv')\n"
        "explorer = ks.explore(dataset.X, dataset.y, lam=10, names=dataset.schema.feature_names)",
        "explorer.scene.move(3, [0, 0])\nexplorer.refresh()",
        "ks.explore()",
    ]
    with (
        run_jupyterlab(data_path.parent, cells) as url,
        browser.new_context(viewport={"width": 1280, "height": 2400}, has_touch=True) as context,
    ):
        tester = Tester(context.new_page())
        tester.open_notebook(url)
        check_labels_stay_text(tester)
        check_points_move(tester)
        check_boundary_moves(tester)
        check_pointing_marks_all_panels(tester)
        assert tester.page.locator(".jp-Cell").count() == 3  # B would add a cell if JupyterLab saw the key
        tester.run_cell(1)
        expect(tester.root.locator("[data-name=beta] dd")).to_have_text("(2, 0)")
        tester.run_cell(2)
        expect(tester.page.locator(".ks-explorer")).to_have_count(2)
