"""Generated problems against independent optima: python -m benchmarks.stress [count [first seed]].

`count` ill-conditioned SVMs are solved and compared with exact arithmetic. Then every formulation gets
`count` / 200 problems, each solved by `auto` and checked at about 40 arbitrary points. Last, each SVM
variant, the L1 penalty among them, gets `count` / 20 ill-conditioned problems, which are compared with exact
arithmetic in both ways.
"""

import sys
from collections import Counter
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from bound_problems import VARIANTS, generate_certificates, generate_exact_problem, generate_problem
from hard_problems import (
    CERTIFIED,
    FALSE_INFEASIBLE,
    NO_SOLUTION,
    REFUSED,
    WRONG,
    classify_outcome,
    generate_svm,
)
from variant_problems import (
    FALSE_BOUNDS,
    L1_NAMES,
    POINTS,
    VARIANT_NAMES,
    check_crammer_singer,
    check_variant,
)

import karush as ks

CRASHED = "crashed"
NO_REFERENCE = "no reference"
FAILURES = (WRONG, FALSE_INFEASIBLE, FALSE_BOUNDS, CRASHED)


def check_svm(seed):
    problem = generate_svm(seed)
    return problem.kind, Counter([classify_outcome(problem, choice=seed)])


def check_formulation(name, problem_factory, seed):
    problem = problem_factory(seed)
    if problem is None:
        return name, Counter([NO_REFERENCE])
    is_enclosed = [problem.is_enclosed(certificate) for certificate in generate_certificates(problem, seed)]
    counts = Counter({POINTS: len(is_enclosed), FALSE_BOUNDS: is_enclosed.count(False)})
    try:
        solution = ks.solve(problem.form, problem.X, problem.y, weights=problem.weights)
    except ks.NotCertifiedError:
        return name, counts + Counter([REFUSED])
    except ks.NoSolutionError:
        return name, counts + Counter([FALSE_INFEASIBLE])
    is_correct = problem.least * (1 - 2e-6) <= solution.objective <= problem.greatest * (1 + 2e-6)
    return name, counts + Counter([CERTIFIED if is_correct else WRONG])


def print_table(heading, columns, checks, seeds):
    """Run each named check on each seed, print the counts, and return the number of failures."""
    rows = {}
    for label, check in checks.items():
        for seed in seeds:
            try:
                name, counts = check(seed)
            except Exception as error:
                print(f"{label}, seed {seed}: {error!r}", file=sys.stderr)
                name = label
                counts = Counter([CRASHED])
            if notable := [result for result in (REFUSED, *FAILURES) if counts[result]]:
                print(f"{name}, seed {seed}: {', '.join(notable)}", file=sys.stderr)
            rows.setdefault(name, Counter()).update(counts)
    print(f"| {heading} | " + " | ".join(columns) + " |\n|---" + "|---:" * len(columns) + "|")
    for name, counts in sorted(rows.items()):
        print(f"| {name} | " + " | ".join(f"{counts[column]:,}" for column in columns) + " |")
    print()
    return sum(counts[failure] for counts in rows.values() for failure in FAILURES)


def main(count=12_000, first_seed=0):
    columns = (CERTIFIED, NO_SOLUTION, REFUSED, WRONG, FALSE_INFEASIBLE, CRASHED)
    failure_count = print_table("kernel", columns, {"SVM": check_svm}, range(first_seed, first_seed + count))
    factories = {variant: partial(generate_problem, variant) for variant in VARIANTS}
    factories["Penalized, ill-conditioned"] = partial(generate_exact_problem, is_budget=False)
    factories["SlackBudget, ill-conditioned"] = partial(generate_exact_problem, is_budget=True)
    checks = {name: partial(check_formulation, name, factory) for name, factory in factories.items()}
    columns = (CERTIFIED, REFUSED, NO_REFERENCE, POINTS, *FAILURES)
    seeds = range(first_seed, first_seed + max(count // 200, 1))
    failure_count += print_table("formulation", columns, checks, seeds)
    checks = {name: partial(check_variant, name) for name in (*VARIANT_NAMES, *L1_NAMES)}
    checks["Crammer–Singer"] = check_crammer_singer
    seeds = range(first_seed, first_seed + max(count // 20, 1))
    failure_count += print_table(
        "variant", (CERTIFIED, NO_SOLUTION, REFUSED, POINTS, *FAILURES), checks, seeds
    )
    sys.exit(1 if failure_count else 0)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
