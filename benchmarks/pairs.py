"""`ks.verify` on right primal-dual pairs and on pairs with one planted error.

Usage: python -m benchmarks.pairs [SEED [WORD ...]], where the words select cases by name. With KARUSH_DATA it
also compares two pairs of Maros and Mészáros. It exits with 1 if a verdict or a cause is false.
"""

import os
import sys
import time
from collections import Counter
from pathlib import Path

import karush as ks
from benchmarks.maros_meszaros import load_program
from tests.pair_problems import RIGHT_PAIRS, WRONG_PAIRS, classify_report

EXPECTED = {("right", "equivalent"), ("planted error", "named")}
FALSE = {("right", "not equivalent"), ("planted error", "equivalent"), ("planted error", "false cause")}
PUBLISHED_PAIRS = (("PRIMAL1", "DUAL1", 1e-6), ("PRIMALC8", "DUALC8", 1e-7))


def print_published_pairs(directory):
    for *names, tol in PUBLISHED_PAIRS:
        problems = [load_program(directory / f"{name}.mat", "stored", 0)[0].declare() for name in names]
        print(*names, f"at tol={tol:g}:", ks.verify(*problems, tol=tol).format_summary())


def main():
    seed = int(sys.argv[1]) if sys.argv[1:] else 0
    words = sys.argv[2:]
    counts = Counter()
    seconds = Counter()
    for case in RIGHT_PAIRS + WRONG_PAIRS:
        if words and not any(word in case.name for word in words):
            continue
        problems = case.build(seed)
        start = time.process_time()
        report = ks.verify(*problems)
        key = ("planted error" if case.cause else "right", classify_report(case, report))
        seconds[key] += time.process_time() - start
        counts[key] += 1
        if key not in EXPECTED:
            print(f"{case.name}: {key[1]}.", report.format_summary(), *report.diagnosis, flush=True)
    print("| pair | outcome | count | mean CPU seconds |\n|---|---|---|---|")
    for key, count in sorted(counts.items()):
        print(f"| {key[0]} | {key[1]} | {count} | {seconds[key] / count:.1f} |")
    if "KARUSH_DATA" in os.environ and not words:
        print_published_pairs(Path(os.environ["KARUSH_DATA"], "maros_meszaros"))
    sys.exit(bool(FALSE & counts.keys()))


if __name__ == "__main__":
    main()
