"""What karush assumes of its installation and of the libraries under it."""

import ast
import importlib
import pkgutil
import re
import subprocess
import sys
import tomllib
from importlib import metadata
from pathlib import Path

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp

import benchmarks
import karush as ks
from karush.core.deadline import Deadline
from karush.solvers import table
from karush.solvers.bridge import get_cone_type, run_solver

PROJECT = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text(encoding="utf-8"))["project"]
LINE = np.array([[0.0, 0], [1, 0], [3, 0], [4, 0]]), np.array([-1, -1, 1, 1])  # β = (1, 0), β₀ = −2


def normalize_name(requirement):
    return re.match(r"[\w.-]+", requirement)[0].lower().replace("_", "-")


def list_imported_modules():
    for file in Path(ks.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from (alias.name.split(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module.split(".")[0]


@pytest.mark.slow
def test_the_imports_are_the_declared_dependencies():
    optional = {"distributed", "IPython"}  # reached only with a cluster, and from a notebook
    indirect = {"osqp", "piqp"}  # CVXPY imports these for us
    modules = set(list_imported_modules()) - sys.stdlib_module_names - optional - {"karush", "mpl_toolkits"}
    owners = metadata.packages_distributions()
    used = {normalize_name(owners[module][0]) for module in modules}
    assert used | indirect == {normalize_name(requirement) for requirement in PROJECT["dependencies"]}


def test_the_version_is_the_declared_one():
    assert ks.__version__ == PROJECT["version"]


def test_every_public_name_loads_and_is_listed():
    names = {}
    exec("from karush import *", names)
    assert {"solve", "verify", "SVC", "plots"} <= set(dir(ks)) <= set(names)


@pytest.mark.slow
def test_it_solves_where_numba_has_no_directory_for_its_cache():
    script = (
        "from numba.core.caching import _CacheLocator\n"
        "def refuse(self): raise PermissionError\n"
        "_CacheLocator.ensure_cache_path = refuse\n"
        "import numpy as np, karush.solvers.native.loops\n"
        "from karush.kernels.compiled import gather_block\n"
        "tile = np.zeros((1, 1))\n"
        "gather_block(np.diag([2.0, 3.0]), np.array([1]), np.array([1]), tile)\n"
        "print(tile[0, 0])"
    )
    assert float(subprocess.check_output([sys.executable, "-c", script])) == 3


def test_without_ecos_the_message_says_why_and_what_to_do(monkeypatch):
    names = [name for name in table.installed_names() if name != "ECOS"]
    monkeypatch.setattr(table, "installed_names", lambda: names)
    with pytest.raises(ValueError, match=r"ECOS is not installed.*C compiler.*pip install ecos.*Clarabel"):
        ks.solve(ks.Penalized(), *LINE, solver="ecos")
    assert "pip install ecos" in str(ks.list_solvers())


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("solver", table.SOLVERS, ids=lambda row: row.name)
def test_a_declaration_is_right_when_a_user_hands_it_to_cvxpy(solver, layout):
    optima = {
        ks.Penalized(lam=10): 0.5,
        ks.DualQP(lam=10): 0.5,
        ks.HingeLoss(ridge=0.05): 0.05,
        ks.HingeLoss(ridge=0.05, penalty="l1"): 0.05,
        ks.MaxMargin(squared=True): 0.5,
        ks.MaxMargin(squared=False): 1.0,
        ks.GeometricMargin(): 1.0,
        ks.NearestPoints(): 2.0,
        ks.SlackBudget(budget=1): 0.5,
    }
    for form, optimum in optima.items():
        problem = form.declare(layout(LINE[0]), LINE[1]).problem
        if get_cone_type(problem) in solver.accepts:
            assert problem.solve(solver=solver.name.upper()) == pytest.approx(optimum, abs=1e-4), form


@pytest.mark.parametrize("accuracy", [1e-2, 1e-15])
@pytest.mark.parametrize("solver", table.SOLVERS, ids=lambda row: row.name)
def test_each_solver_takes_any_accuracy_and_a_time_limit(solver, accuracy):
    problem = ks.Penalized(lam=10).declare(*LINE).problem
    run_solver(problem, solver, accuracy, Deadline(60))
    assert problem.value == pytest.approx(0.5, abs=0.1)


def test_verify_asks_highs_for_no_more_than_it_takes():
    assert ks.verify(*LINE, solver="HiGHS", tol=1e-8).verdict == "equivalent"


@pytest.mark.parametrize("solver", table.SOLVERS, ids=lambda row: row.name)
def test_a_mistaken_option_is_not_blamed_on_the_solver(solver):
    problem = ks.Penalized().declare(*LINE).problem
    for options in ({"no_such_option": 1}, {solver.tolerances[0]: "small"}):
        with pytest.raises(ValueError, match=f"{solver.name} refused the options"):
            run_solver(problem, solver, 1e-8, Deadline(None), options)


@pytest.mark.parametrize("status", ["kUnknown", "kPresolveError", "kMemoryLimit"])
def test_a_status_that_cvxpy_does_not_know_is_a_solver_error(status, monkeypatch):
    solver = table.get_solver("HiGHS")
    interface = type(solver.interface)
    solve = interface.solve_via_data
    monkeypatch.setattr(
        interface, "solve_via_data", lambda *a, **k: solve(*a, **k) | {"model_status": status}
    )
    problem = ks.Penalized().declare(*LINE).problem
    assert run_solver(problem, solver, 1e-8, Deadline(None), {"presolve": "on"}).status == cp.SOLVER_ERROR
    assert all(variable.value is None for variable in problem.variables())


@pytest.mark.parametrize(
    "module", [*pkgutil.iter_modules(benchmarks.__path__)], ids=lambda module: module.name
)
def test_each_benchmark_imports(module):
    assert importlib.import_module(f"benchmarks.{module.name}").__doc__
