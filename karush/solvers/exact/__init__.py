"""Solvers in rational arithmetic, for problems that float64 cannot decide and for proofs."""
