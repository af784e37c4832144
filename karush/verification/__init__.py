"""Solve each primal and dual form on its own, and say with evidence whether they agree."""

from karush.verification.api import verify
from karush.verification.pairs.report import OptimalValue, PairVerification, VariableMatch
from karush.verification.report import FormulationResult, Verification

__all__ = ["FormulationResult", "OptimalValue", "PairVerification", "VariableMatch", "Verification", "verify"]
