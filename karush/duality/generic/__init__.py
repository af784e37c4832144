"""The checker for any continuous convex CVXPY problem. It judges points; `solvers.generic` finds them."""
