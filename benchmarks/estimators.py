"""`ks.SVC` beside scikit-learn's. Arguments choose among the parts: many, small, row and predict.

Without arguments, all but the last run. Any other argument restricts the parts to the sets of that name.
"""

import sys
import time

from sklearn import datasets
from sklearn.svm import SVC

import karush as ks
from benchmarks.measure import format_ratios, print_header, print_row
from benchmarks.sets import load_dataset
from benchmarks.solvers import HELD_OUT, TUNED, prepare_dataset

MANY_CLASSES = (("vowel", "vehicle", "satimage", "dna"), ("letter", "mnist5k", "shuttle"))
SMALL = (("iris", "wine", "digits"), ("breast_cancer", "sonar", "ionosphere"))
PREDICTED_ROWS = 3000
MAX_REPEATS = 200
MAX_TOTAL_SECONDS = 0.3


def time_call(call):
    """The least time of as many calls as start within MAX_TOTAL_SECONDS."""
    times = []
    while len(times) < MAX_REPEATS and sum(times) < MAX_TOTAL_SECONDS:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def load_small_dataset(name):
    """scikit-learn's own sets stay unscaled, as in its examples."""
    load = getattr(datasets, f"load_{name}", None)
    return load(return_X_y=True) if load else load_dataset(name)


def create_models(**parameters):
    return ks.SVC(tol=1e-9, **parameters), SVC(cache_size=2000, **parameters)


def time_fits(X, y, **parameters):
    models = create_models(**parameters)
    models[0].fit(X, y)  # which compiles
    return [time_call(lambda model=model: model.fit(X, y)) for model in models]


def time_predictions(X, y, method, row_count):
    methods = [getattr(model.fit(X, y), method) for model in create_models()]
    methods[0](X[:row_count])
    return [time_call(lambda predict=predict: predict(X[:row_count])) for predict in methods]


PARTS = (
    ("many", "Many classes, RBF", MANY_CLASSES, lambda name: time_fits(*load_dataset(name))),
    (
        "many",
        "Many classes, linear",
        MANY_CLASSES,
        lambda name: time_fits(*load_dataset(name), kernel="linear"),
    ),
    ("small", "Small fits", SMALL, lambda name: time_fits(*load_small_dataset(name))),
    (
        "row",
        "predict on one row",
        SMALL,
        lambda name: time_predictions(*load_small_dataset(name), "predict", 1),
    ),
    (
        "predict",
        "decision_function",
        (TUNED, HELD_OUT),
        lambda name: time_predictions(*prepare_dataset(name, 6000), "decision_function", PREDICTED_ROWS),
    ),
)


def compare_sets(title, halves, time_models):
    print_header(title, "set", "karush, ms", "scikit-learn, ms", "ratio")
    ratios = {}
    for name in (*halves[0], *halves[1]):
        karush_seconds, sklearn_seconds = time_models(name)
        ratios[name] = sklearn_seconds / karush_seconds
        print_row(
            name, f"{1e3 * karush_seconds:,.2f}", f"{1e3 * sklearn_seconds:,.2f}", f"{ratios[name]:.2f}"
        )
    tuned, held_out, total = (format_ratios([ratios[name] for name in names]) for names in (*halves, ratios))
    print(f"\n- {title}: tuned on {tuned}, held out {held_out}, all {total}")


def main(arguments=()):
    parts = {part for part, *_ in PARTS} & set(arguments) or {"many", "small", "row"}
    names = set(arguments) - parts
    for part, title, halves, time_models in PARTS:
        if part in parts:
            compare_sets(
                title, [[name for name in half if name in names or not names] for half in halves], time_models
            )


if __name__ == "__main__":
    main(sys.argv[1:])
