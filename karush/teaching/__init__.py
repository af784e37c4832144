"""Explanations, exercises and the explorer."""
