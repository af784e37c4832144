"""Validated data, kernels, feature spaces and errors."""
