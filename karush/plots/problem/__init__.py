"""Plots of any convex CVXPY problem, and the perturbed problems from which they are drawn."""
