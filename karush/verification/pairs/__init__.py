"""Compare two CVXPY problems: a primal with a dual, or two forms of one problem."""
