"""The statistics, the tables and the page."""

import csv
import io
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pytest
from hard_cases import CASES

import karush as ks
from karush.cli import main
from karush.comparison.api import Comparison
from karush.comparison.results import Results
from karush.comparison.specification import build_plan
from karush.comparison.store import Store

NAMES = ["<script>", "=1+1", "50%_a", r"_$\bad{$"]


def make_row(data, solver, seconds, **overrides):
    return {
        **{"data": data, "problem": "P", "form": "P", "solver": solver, "tolerance": 1e-6, "repeat": 0},
        **{"outcome": "answered", "claim": "optimal", "claimed": True, "verified": True, "reached": True},
        **{"wall_time": seconds, "solve_time": seconds, "relative_gap": 1e-9, "rows": 10 * len(data)},
        **{"series": "generated", "data_hash": data},
        **{"gap": 1e-6, "time_limit": 15.99, "threads": 1, "memory_limit": None, "seed": 0},
        **{"host": "a", "hardware": "one kind", "jobs": 1},
    } | overrides


@pytest.fixture
def synthetic_study():
    missed = {"verified": False, "reached": False, "claimed": False}
    rows = [
        make_row("a", "one", 0.99),
        make_row("a", "one", 0.01, tolerance=1e-3, reached=False),  # quicker, but short of the gap
        make_row("a", "one", 5.0, tolerance=1e-9),
        make_row("bb", "one", 3.99),
        make_row("a", "two", 3.96),
        make_row("bb", "two", 0.1, **missed),
    ]
    return Comparison(Results(rows))


def test_the_shifted_geometric_mean_charges_a_miss_the_time_limit(synthetic_study):
    summary = synthetic_study.summary()
    np.testing.assert_allclose(summary.mean_time, [np.sqrt(1 * 4) - 0.01, np.sqrt(3.97 * 16) - 0.01])
    assert list(summary.reached) == [2, 1]
    assert synthetic_study.findings[0].startswith(
        "one reached a verified gap of 1e-6 on 2 of 2 problems in 1.99 s"
    )


def test_the_spread_is_over_repeats():
    rows = [make_row("a", "one", seconds, repeat=k) for k, seconds in enumerate([1.0, 9.0, 2.0])]
    summary = Comparison(Results(rows)).summary()
    np.testing.assert_allclose(summary[["lowest", "mean_time", "highest"]], [[1, 2, 9]])


def test_the_profile_and_the_growth_draw_those_times(synthetic_study):
    one, two = synthetic_study.plot_profile().axes[0].lines
    np.testing.assert_allclose(one.get_xydata()[2], [1, 1])
    np.testing.assert_allclose(two.get_xydata()[1], [4, 0.5])
    assert two.get_ydata()[-1] == 0.5
    assert one.figure._repr_png_().startswith(b"\x89PNG")
    one, two = synthetic_study.plot_growth().axes[0].lines
    np.testing.assert_allclose(one.get_xydata(), [[10, 0.99], [20, 3.99]])
    np.testing.assert_allclose(two.get_ydata(), [3.96, np.nan])


def test_false_claims_are_classified():
    gaps = {"residual only": 1e-9, "far off": 0.3, "near miss": 2e-6}
    rows = [make_row(kind, "one", 1.0, relative_gap=gap, verified=False) for kind, gap in gaps.items()]
    flagged = Results(rows).flagged_claims
    assert list(flagged.kind) == list(flagged.data) == ["far off", "near miss", "residual only"]
    assert list(flagged.false_claim) == [True, True, False]
    findings = " ".join(Comparison(Results(rows)).findings)
    assert 'False claims of "optimal": 2 of 3' in findings
    assert "Not counted as false: 1 claim that met the gap" in findings


@pytest.mark.parametrize("outcome", ["undecided", "no answer"])
def test_a_claim_without_a_verdict_is_neither_false_nor_verified(outcome):
    rows = [make_row("a", "one", 1.0), make_row("a", "two", 1.0, outcome=outcome, reached=False)]
    del rows[1]["verified"]
    study = Comparison(Results(rows))
    assert list(study.summary().false_claims) == [0, 0]
    assert 'Claims of "optimal": 1 of 2 verified. The rest have no verdict.' in study.findings
    labels = [text.get_text() for text in study.plot_claims().legends[0].texts]
    assert "claim without a verdict" in labels


def test_different_library_versions_give_a_warning():
    software = "Python 3.14.0, karush 0.1.0, numpy 2.5.0, scipy 1.18.0"
    rows = [
        make_row("a", "one", 1.0, software=software),
        make_row("a", "two", 1.0, software=f"{software}, osqp 1"),
    ]
    assert not Comparison(Results(rows)).warnings
    rows[0]["software"] = software.replace("3.14", "3.11")
    assert "different versions" in Comparison(Results(rows)).warnings[0]


@pytest.mark.slow
def test_different_hardware_gives_a_warning(tmp_path):
    rows = [make_row("a", "one", 1.0), make_row("a", "two", 1.0, host="b")]
    assert not Comparison(Results(rows)).warnings
    rows[1]["hardware"] = "another kind"
    Comparison(Results(rows)).write(tmp_path)
    assert "unlike hosts" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("outcome", ["unsupported", "crashed", "no solution"])
@pytest.mark.slow
def test_a_study_without_an_answer_has_a_report(outcome, tmp_path):
    measured = ("claim", "claimed", "verified", "reached", "wall_time", "solve_time", "relative_gap")
    study = Comparison(
        Results([make_row("a", "one", 0, outcome=outcome, message="why", **dict.fromkeys(measured))])
    )
    study.write(tmp_path)
    assert "No solver reached" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert json.loads(study.to_json())["table"][0]["outcome"] == outcome


@pytest.fixture(scope="module")
def study_directory(tmp_path_factory):
    case = CASES["large-units"]
    out = tmp_path_factory.mktemp("study")
    data = {"large-units": (case.X, case.y)} | dict.fromkeys(NAMES[:3], "moons")
    solvers = {name: name for name in ("OSQP", "Clarabel", "SCS")} | dict.fromkeys(NAMES, "native")
    ks.compare(data, solvers=solvers, tolerances="default", repeats=1, out=out)
    return out


@pytest.mark.slow
def test_the_report_shows_the_false_claims_on_large_units(study_directory):
    page = (study_directory / "report.html").read_text(encoding="utf-8")
    listed = re.findall(r"<tr><td>([^<]*)</td><td>large-units</td>", page)
    assert sorted(listed) == ["Clarabel", "OSQP", "SCS"]
    assert page.index("False claims of") < page.index("<img")


@pytest.mark.slow
def test_names_stay_text(study_directory):
    page, latex = (
        (study_directory / name).read_text(encoding="utf-8") for name in ("report.html", "table.tex")
    )
    assert "<script" not in page
    assert "<td>&lt;script&gt;</td>" in page
    cells = list(csv.DictReader(io.StringIO((study_directory / "results.csv").read_text(encoding="utf-8"))))
    for column in ("data", "solver"):
        assert {cell[column] for cell in cells} >= {"<script>", "'=1+1", "50%_a"}
    for cell in (r"\textless{}script\textgreater{}", "=1+1", r"50\%\_a", r"\_\$\textbackslash{}bad\{\$"):
        assert f"\n{cell} & " in latex


@pytest.mark.slow
def test_figures_are_exported(study_directory):
    for name in ("claims", "time_against_gap", "profile", "growth_rows"):
        assert (study_directory / "figures" / f"{name}.pdf").read_bytes().startswith(b"%PDF")
        assert b"<svg" in (study_directory / "figures" / f"{name}.svg").read_bytes()


PROBE = """<iframe src="report.html" style="width: WIDTHpx; height: 800px; border: 0"></iframe><pre></pre>
<script>onload = () => {
  const page = frames[0].document, root = page.documentElement;
  document.querySelector("pre").textContent = JSON.stringify({
    drawn: [...page.images].map(image => image.naturalWidth > 0 && image.width > 300),
    overflow: root.scrollWidth - root.clientWidth,
    outside: page.querySelectorAll("script, link, [src]:not([src^='data:'])").length,
    names: ["<script>", "=1+1", "50%_a"].every(name => page.body.innerText.includes(name)),
  });
}</script>"""


@pytest.mark.parametrize("width", [1280, 375])
@pytest.mark.slow
def test_the_page_in_a_browser(study_directory, width, tmp_path):
    browser = shutil.which("chromium") or pytest.skip("Chromium is not installed")
    (study_directory / "probe.html").write_text(PROBE.replace("WIDTH", str(width)))
    flags = ["--headless", "--disable-gpu", "--allow-file-access-from-files", "--dump-dom"]
    flags += ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [browser, *flags, f"--user-data-dir={tmp_path}", (study_directory / "probe.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    measured = json.loads(re.search(r"<pre>(.*?)</pre>", dom)[1])
    assert measured == {"drawn": [True] * 5, "overflow": 0, "outside": 0, "names": True}


def test_no_line_joins_unrelated_data_sets():
    rows = [make_row(name, "one", 1.0, series=name) for name in ("a", "bb", "ccc")]
    (line,) = Comparison(Results(rows)).plot_growth().axes[0].lines
    np.testing.assert_array_equal(line.get_xdata(), [10, np.nan, 20, np.nan, 30])


def test_forms_are_not_pooled_and_timeouts_are_stated():
    timeout = {"outcome": "time limit", "reached": False, "claimed": False}
    rows = [make_row(data, "one", 1.0, form="Primal", problem="Primal(lam=1)") for data in "ab"]
    rows += [make_row("a", "one", 0.5, form="Dual", problem="Dual(lam=1)")]
    rows += [make_row("b", "one", 16, form="Dual", problem="Dual(lam=1)", **timeout)]
    study = Comparison(Results([row | {"software": "scikit-learn 1"} for row in rows]))
    assert study.summary(by="form").reached.to_dict() == {("Primal", "one"): 2, ("Dual", "one"): 1}
    np.testing.assert_array_equal(study.tabulate_times()["one"], [1, 1, 0.5, np.nan])
    assert (
        "Dual: scikit-learn one did not reach the gap on 1 of 2 problems: time limit (1)." in study.findings
    )
    assert (
        "With scikit-learn one, Dual was quicker than Primal on 1 of 2 problems, and took 0.500 times as "
        "long where both reached the gap. It alone missed the gap on 1."
    ) in study.findings


@pytest.mark.parametrize(
    ("times", "change", "expected"),
    [
        ([1.0, 1.1, 9.0], {}, None),
        ([1.3, 1.4, 1.5], {}, None),
        ([2.0, 2.1, 2.2], {}, "is slower"),
        ([2.0, 2.1, 2.2], {"hardware": "another kind"}, None),
        ([1.0, 1.0, 1.0], {"reached": False, "accuracy": 1e-4}, "no longer reaches the gap"),
        ([1.0, 1.0, 1.0], {"accuracy": 1e-7}, None),
    ],
)
def test_a_regression_must_exceed_the_noise_of_the_repeats(times, change, expected):
    def build_results(times, change):
        return Results(
            [make_row("a", "one", t, repeat=k, accuracy=1e-9) | change for k, t in enumerate(times)]
        )

    study = Comparison(build_results(times, change), baseline=build_results([1.0, 1.05, 1.1], {}))
    assert [expected in line for line in study.regressions] == [True] * bool(expected)
    assert bool(study.warnings) == ("hardware" in change)


@pytest.mark.slow
def test_the_command_exits_with_1_on_a_regression(tmp_path, capsys):
    def run_command(*arguments):
        with pytest.raises(SystemExit) as exit_info:
            main(["compare", *map(str, arguments)])
        return exit_info.value.code

    plan = build_plan({"data": "moons", "solvers": "native", "tolerances": 1e-6, "repeats": 1})
    for name, is_reached in {"old": True, "new": False}.items():
        with Store.open_for_writing(tmp_path / name) as store:
            store.add_row(*store.set_plan(plan), make_row("moons", "native", 1.0, reached=is_reached))
    assert run_command(tmp_path / "new", "--baseline", tmp_path / "old") == 1
    assert "Regression: native on moons" in capsys.readouterr().out
    assert run_command(tmp_path / "old", "--baseline", tmp_path / "new") == 0
    assert run_command(tmp_path / "old", "--baseline", tmp_path / "old") == 2
