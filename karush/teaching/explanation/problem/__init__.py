"""The explanation of any convex CVXPY problem."""
