"""Check a finished study of the Maros–Mészáros problems against their known optimal values.

Usage: python -m benchmarks.check_study DIRECTORY. It needs KARUSH_DATA, prints the study's table of means as
Markdown, and exits with 1 if a verified objective or any bound disagrees with optimal_values.json.
"""

import json
import os
import sys
from pathlib import Path

import karush as ks
from benchmarks.maros_meszaros import REFERENCE_ERROR
from karush.display.tables import format_markdown_table

ZERO = 1e-9  # the error of a smaller optimal value is absolute


def find_disagreements(frame, optimal_values):
    optimum = frame.data.map(optimal_values)
    if optimum.isna().any():
        raise SystemExit(f"optimal_values.json has no value for {frame.data[optimum.isna()].iloc[0]}.")
    scale = optimum.abs().where(optimum.abs() > ZERO, 1.0)
    error = (frame.objective - optimum).abs() / scale
    tolerance = frame.claim_tolerance.where(~frame.reached, frame.gap)
    is_wrong = frame.verified & ~(error <= tolerance + REFERENCE_ERROR)
    allowance = REFERENCE_ERROR * scale
    is_wrong |= (frame.lower > optimum + allowance) | (frame.upper < optimum - allowance)
    return frame.assign(optimum=optimum, error=error)[is_wrong | (frame.outcome == "no solution")]


def main():
    study = ks.load_study(sys.argv[1])
    frame = study.to_frame()
    path = Path(os.environ["KARUSH_DATA"], "maros_meszaros", "optimal_values.json")
    wrong = find_disagreements(frame, json.loads(path.read_text()))
    table = study.get_printed_columns()
    print(format_markdown_table(list(table), zip(*table.values(), strict=True)))
    print("", *study.warnings, *study.findings, sep="\n")
    print(f"\n{frame.verified.sum():,} of {len(frame):,} rows are verified. Disagreements: {len(wrong):,}.")
    if len(wrong):
        print(
            wrong[
                ["data", "solver", "tolerance", "objective", "lower", "upper", "optimum", "error"]
            ].to_string()
        )
    sys.exit(len(wrong) > 0)


if __name__ == "__main__":
    main()
