"""Errors for the parameter names of textbooks and of scikit-learn, which give karush's name."""

import inspect
from collections.abc import Collection
from typing import Self

COST_NAMES = ("C", "c", "cost", "lambda", "lambda_", "lambd", "lamb", "lmbda", "λ", "lam")
SYNONYMS = {
    "nu": ("ν",),
    "epsilon": ("eps", "ε"),
    "fit_intercept": ("intercept", "bias"),
}
ADVICE = {
    ("gamma", "degree", "coef0"): "It belongs to the kernel, as in kernel=ks.RBF(gamma=0.5).",
    ("weights", "sample_weight", "class_weight"): "Pass a weight for each data point to ks.solve(weights=).",
    ("tol", "solver", "time_limit"): "It is a parameter of ks.solve.",
    ("w", "b", "beta", "beta0"): "The coefficients w and b are results: the solution's beta and beta0.",
}


class KeywordChecker:
    """Raises TypeError for a known foreign keyword, before the generated `__init__` rejects it."""

    def __new__(cls, *arguments: object, **keywords: object) -> Self:
        for name in sorted(keywords.keys() - getattr(cls, "__dataclass_fields__", {}).keys()):
            parameters = inspect.signature(cls).parameters
            takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
            if name not in parameters and not takes_any and (advice := _get_advice(name, parameters)):
                raise TypeError(f"{cls.__name__}() got an unexpected keyword argument {name!r}. {advice}")
        return super().__new__(cls)


def _get_advice(name: str, parameters: Collection[str]) -> str | None:
    if name in COST_NAMES:
        if "lam" in parameters:
            return f"Write lam= for {name}=: lam is the coefficient of the loss, scikit-learn's C."
        if "ridge" in parameters:
            return "Write ridge=, the coefficient of the penalty. With the L2 penalty, ridge = 1/(2·C)."
        return f"Its parameters are {', '.join(parameters)}. ks.Penalized(lam=) takes scikit-learn's C."
    for own_name, synonyms in SYNONYMS.items():
        if name in synonyms and own_name in parameters:
            return f"Write {own_name}= for {name}=."
    return next((advice for names, advice in ADVICE.items() if name in names), None)
