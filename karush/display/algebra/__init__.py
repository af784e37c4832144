"""CVXPY expressions and constraints in mathematical notation."""
