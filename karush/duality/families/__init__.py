"""Each family is one problem on one data set, with the checker of its optimality conditions and bounds."""

from karush.duality.families.base import Family
from karush.duality.families.box import BoxFamily
from karush.duality.families.budget import Budget
from karush.duality.families.logistic import LassoLogistic, RidgeLogistic, UnpenalizedLogistic
from karush.duality.families.margin import LassoHinge, Margin
from karush.duality.families.variants import FreeMargin, OriginMargin, SquaredMargin, Support, Tube

__all__ = [
    "BoxFamily",
    "Budget",
    "Family",
    "FreeMargin",
    "LassoHinge",
    "LassoLogistic",
    "Margin",
    "OriginMargin",
    "RidgeLogistic",
    "SquaredMargin",
    "Support",
    "Tube",
    "UnpenalizedLogistic",
]
