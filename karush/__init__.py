"""Support vector machines and kernel logistic regression, with a certificate for every answer.

The public names are listed in __init__.pyi. Each loads on first use, so that nobody waits for
CVXPY or scikit-learn without needing them.
"""

import lazy_loader

__version__ = "0.1.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
