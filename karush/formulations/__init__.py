"""One file per problem: its CVXPY declaration, its standard form and its derivation."""

from karush.formulations.base import Declaration, Formulation
from karush.formulations.derivation import Derivation
from karush.formulations.dual_qp import DualQP
from karush.formulations.epsilon_regression import EpsilonRegression
from karush.formulations.geometric_margin import GeometricMargin
from karush.formulations.hinge_loss import HingeLoss
from karush.formulations.kernel_logistic import KernelLogistic
from karush.formulations.landmarks import Landmarks
from karush.formulations.logistic import Logistic
from karush.formulations.logistic_dual import LogisticDual
from karush.formulations.max_margin import MaxMargin
from karush.formulations.nearest_points import NearestPoints
from karush.formulations.nu_margin import NuMargin
from karush.formulations.one_class import OneClass
from karush.formulations.penalized import Penalized
from karush.formulations.slack_budget import SlackBudget
from karush.formulations.squared_hinge import SquaredHinge

__all__ = [
    "Declaration",
    "Derivation",
    "DualQP",
    "EpsilonRegression",
    "Formulation",
    "GeometricMargin",
    "HingeLoss",
    "KernelLogistic",
    "Landmarks",
    "Logistic",
    "LogisticDual",
    "MaxMargin",
    "NearestPoints",
    "NuMargin",
    "OneClass",
    "Penalized",
    "SlackBudget",
    "SquaredHinge",
]


def get_formulation(name: str) -> type[Formulation]:
    """A formulation's class from its name, in any letter case."""
    classes = {key: globals()[key] for key in __all__}
    forms = {key: cls for key, cls in classes.items() if Formulation in cls.__mro__[1:]}
    for key, form in forms.items():
        if key.lower() == name.lower().replace("-", "").replace("_", ""):
            return form
    raise ValueError(f"No formulation is named {name!r}. Choose one of {', '.join(forms)}.")
