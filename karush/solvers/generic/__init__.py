"""Searches for the points that `duality.generic` checks. Nothing that they find is trusted."""
