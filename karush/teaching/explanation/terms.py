"""The symbols and sentences that differ between classification, regression and outlier detection."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Terms:
    definition: str  # of f, and of the quantity that `Solution.margins` holds
    margin_key: str  # that quantity's name in a table
    margin_symbol: str
    inactive: str  # the constraint of a data point holds strictly
    active: str  # it holds with equality and without slack
    upper_bound: str  # on α
    coefficient: str  # of a data point in β
    gram_entry: str  # in the dual objective
    intercept: str


TERMS = {
    "classification": Terms(
        definition="The classifier is the sign of $f(x) = β₀ + βᵀx$. Data point $i$ has the functional "
        "margin $mᵢ = yᵢf(xᵢ)$, and the geometric margin $mᵢ/‖β‖$.",
        margin_key="margin",
        margin_symbol="m",
        inactive="m > 1",
        active="m = 1",
        upper_bound="lam·w",
        coefficient="αᵢyᵢ",
        gram_entry="yᵢyⱼxᵢᵀxⱼ",
        intercept="β₀",
    ),
    "regression": Terms(
        definition="The prediction is $f(x) = β₀ + βᵀx$. Data point $i$ has the residual $rᵢ = yᵢ − f(xᵢ)$.",
        margin_key="residual",
        margin_symbol="r",
        inactive="−ε < r < ε",
        active="r = ±ε",
        upper_bound="lam·w",
        coefficient="cᵢ",
        gram_entry="xᵢᵀxⱼ",
        intercept="β₀",
    ),
    "outlier detection": Terms(
        definition="The decision function is $f(x) = −ρ + βᵀx$, and an outlier has $f(x) < 0$.",
        margin_key="decision",
        margin_symbol="f",
        inactive="f > 0",
        active="f = 0",
        upper_bound="w/(nu·n)",
        coefficient="αᵢ",
        gram_entry="xᵢᵀxⱼ",
        intercept="ρ",
    ),
}
