"""Kernels, Gram operators, their caches and compiled loops, and the feature spaces built on them."""
