"""Run the installed scikit-learn's own SVM tests with karush's estimators in place of its own.

`python -m benchmarks.sklearn_tests [PYTEST_ARGUMENTS]` prints, for each class, how many of the tests that
use it pass. docs/estimators.md explains each test that fails.
"""

import sys
from collections import defaultdict
from functools import wraps

import pytest
from sklearn import svm

import karush as ks

CLASS_NAMES = ("SVC", "NuSVC", "SVR", "OneClassSVM", "LinearSVC")


class Substitution:
    """A pytest plugin that replaces the classes, and records which of them each test creates."""

    def __init__(self):
        self.patches = pytest.MonkeyPatch()
        self.used = set()
        self.outcomes = defaultdict(dict)  # by class name, whether each test passed

    def pytest_configure(self):
        for name in CLASS_NAMES:
            estimator_class = getattr(ks, name)
            self.patches.setattr(svm, name, estimator_class)
            self.patches.setattr(
                estimator_class, "__init__", self._record_use(name, estimator_class.__init__)
            )

    def pytest_unconfigure(self):
        self.patches.undo()

    def pytest_runtest_setup(self):
        self.used = set()

    def pytest_runtest_logreport(self, report):
        if report.when == "call" and not report.skipped:
            for name in self.used:
                self.outcomes[name][report.nodeid.rpartition("/")[2]] = report.passed

    def _record_use(self, name, constructor):
        @wraps(constructor)
        def construct_estimator(*args, **kwargs):
            self.used.add(name)
            constructor(*args, **kwargs)

        return construct_estimator


def main(arguments=()):
    plugin = Substitution()
    options = ["-q", "--tb=no", "-rN", "--disable-warnings", "-p", "no:cacheprovider", "-c", "/dev/null"]
    pytest.main([*options, *arguments, "--pyargs", "sklearn.svm.tests"], plugins=[plugin])
    print("\n| class | passed | tests | failed |\n|---|---|---|---|")
    for name in CLASS_NAMES:
        outcomes = plugin.outcomes[name]
        failed = {
            test.partition("::")[2].partition("[")[0] for test, passed in outcomes.items() if not passed
        }
        print(f"| {name} | {sum(outcomes.values())} | {len(outcomes)} | {', '.join(sorted(failed))} |")


if __name__ == "__main__":
    main(sys.argv[1:])
