"""Input that cannot fit is refused before it allocates, and a failed write leaves the old file."""

import gzip
import json
import os
import re
import subprocess
import sys

import numpy as np
import openpyxl
import pytest

import karush as ks

requires_linux = pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")

REFUSALS = {
    "ks.solve(ks.Penalized(kernel='rbf'), X, y, solver='OSQP')": '320.0 GB.*solver="native"',
    "ks.DualQP(kernel='rbf').declare(X, y)": '320.0 GB.*solver="native"',
    "ks.Penalized().declare(np.tile(X, 20), y)": 'GB of memory.*solver="native"',
    "ks.solve(ks.HingeLoss(penalty='l1'), np.tile(X, 20), y, solver='HiGHS')": "sample of the rows",
    "ks.solve(ks.Landmarks(kernel='rbf'), X, y)": "320.0 GB.*landmarks=",
    "ks.solve(ks.Landmarks(kernel='rbf', landmarks=X[:900]), X, y)": "GB of memory.*landmarks=",
    "ks.Polynomial(5).features(X.reshape(-1, 200))": "GB of memory.*Lower the degree",
    "ks.Polynomial(10**9)": "up to 1,000",
    "ks.solve(ks.KernelLogistic(), X, X[:, 0])": "200,000 classes.*measurement",
    "ks.solve(ks.KernelLogistic(), X[:500], X[:500, 0])": "not classes.*measurement",
    "ks.solve(ks.KernelLogistic(), X, rows % 2000)": "3.2 GB of memory.*fewer rows or classes",
    "ks.solve(ks.KernelLogistic(), X, rows % 200)": "Softmax.*3.2 GB of memory",
    "ks.SVC().fit(X[:4500], rows[:4500] % 1500)": "1,124,250 SVMs.*logistic",
    "ks.SVCCV().fit(X[:7500], rows[:7500] % 1500)": "1,124,250 SVMs",
    "ks.solve(ks.Logistic(ridge=0), make_csr(1000, 10**6), y[:1000])": "24.0 GB of memory.*positive ridge",
    "ks.solve(ks.Logistic(ridge=0), make_csr(200_000, 3000), y)": "2,000 columns.*positive ridge",
    "ks.solve(ks.Penalized(kernel='precomputed'), make_csr(200_000, 200_000), y)": "200,000.*AssumePSD",
    "ks.solve(ks.Penalized(), make_csr(100, 2 * 10**9), y[:100])": "2,000,000,000 columns.* 160.0 GB",
    "ks.RBF()(X, X)": "320.0 GB of memory.*in parts",
    "ks.mercer('rbf', X)": "5,000 rows.*sample",
    "ks.path(X, y)": "20,000.*sample",
    "ks.verify(X, y, kernel='rbf')": "36,000,000.*sample",
    "ks.SMO(ks.Penalized(), X, y)": "4,096 rows.*sample",
    "ks.load('bomb.csv.gz')": "more than 1 GiB.*Decompress",
    "ks.load('stray.xlsx')": "row 100,000 and column 16,384.*stray cell",
    "ks.load('huge.csv')": "4.0 GB of memory.*sample",
    "ks.load('index.svm')": "line 2.*limit of 50,000,000",
    "ks.load('index.svm', skip_rows=2, standardize=True)": "GB of memory",
    "ks.load('names.csv', one_hot=True)": "like an ID.*--ignore name",
    "ks.load('names.csv', categorical='name')": "3.2 GB.*--ignore name",
}

MEMORY_LIMITED_SCRIPT = """
import json, resource, sys
import numpy as np, psutil, scipy.sparse as sp, cvxpy, pandas
import karush as ks

rows = np.arange(200_000)
X, y = np.random.default_rng(0).normal(size=(len(rows), 5)), rows % 2

def make_csr(n, p):
    return sp.csr_array((np.ones(n), (rows[:n], rows[:n] % p)), shape=(n, p))

cap = psutil.Process().memory_info().vms + 2 * 10**9
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
outcomes = {}
for call in sys.argv[1:]:
    try:
        eval(call)
        outcomes[call] = "accepted"
    except Exception as error:
        outcomes[call] = f"{type(error).__name__}: {error}"
print(json.dumps(outcomes))
"""


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    directory = tmp_path_factory.mktemp("limits")
    (directory / "bomb.csv.gz").write_bytes(gzip.compress(b"0,1\n" * 2**20) * 300)
    with (directory / "huge.csv").open("wb") as file:
        file.truncate(10**9)  # a hole, which takes no disk
    (directory / "index.svm").write_text("1 1:1\n-1 99999999999:1\n1 1:1\n-1 50000000:1\n")
    (directory / "names.csv").write_text("x,name,y\n" + "".join(f"0.5,n{i},{i % 2}\n" for i in range(20_000)))
    book = openpyxl.Workbook()
    book.active["XFD100000"] = 1
    book.active["A1"] = 1
    book.save(directory / "stray.xlsx")
    process = subprocess.run(
        [sys.executable, "-c", MEMORY_LIMITED_SCRIPT, *REFUSALS],
        cwd=directory,
        env=os.environ | {"OMP_NUM_THREADS": "1"},
        capture_output=True,
        check=True,
        timeout=300,
    )
    return json.loads(process.stdout)


@requires_linux
@pytest.mark.parametrize("call", REFUSALS)
@pytest.mark.slow
def test_a_refusal_gives_the_size_and_a_remedy(outcomes, call):
    assert re.match(f"ValueError: .*{REFUSALS[call]}", outcomes[call])


def test_a_few_fractional_labels_are_classes():
    X = np.arange(30.0)[:, None]
    assert ks.solve(ks.KernelLogistic(), X, X[:, 0] // 10 + 0.5).classes.tolist() == [0.5, 1.5, 2.5]


WRITERS = {
    "old.karush": "solve iris --loss logistic --save",
    "old.svg": "solve moons --plot",
    "old.csv": "predict model.karush moons --out",
    "old.md": "exercise --output",
}

FULL_DISK_SCRIPT = """
import resource, signal, sys
import karush.plots.files
from karush.cli import main

signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
for line in sys.argv[1:]:
    try:
        main(line.split())
    except SystemExit as stop:
        print("status", stop.code)
"""


@pytest.fixture
def old_files(tmp_path, monkeypatch):
    """Yields commands that write over old files, and checks afterwards that the directory is as it was."""
    monkeypatch.chdir(tmp_path)
    ks.save(ks.solve(ks.Penalized(), *ks.load("moons")), "model.karush")
    for name in WRITERS:
        (tmp_path / name).write_text("old")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    yield [f"{line} {name}" for name, line in WRITERS.items()]
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@requires_linux
@pytest.mark.slow
def test_a_full_disk_leaves_the_old_file(old_files):
    command = [sys.executable, "-B", "-c", FULL_DISK_SCRIPT, *old_files]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    assert re.findall(r"(?m)^status (\d+)", process.stdout) == ["2"] * len(WRITERS)
    assert all(f"File too large: '{name}'" in process.stderr for name in WRITERS)


@pytest.mark.slow
def test_ctrl_c_leaves_the_old_file(old_files, monkeypatch):
    from karush.cli import main

    def raise_interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(os, "fsync", raise_interrupt)
    for line in old_files:
        with pytest.raises(SystemExit, match="130"):
            main(line.split())
