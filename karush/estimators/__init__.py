"""Classifiers with scikit-learn's interface, whose every fit is certified."""
