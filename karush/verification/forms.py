"""From the arguments of `verify` to the reference problem and the forms that are compared with it."""

import inspect
import math
from collections.abc import Iterable
from typing import Any

from karush.core import parameters
from karush.core.data import Data
from karush.formulations import (
    DualQP,
    Formulation,
    GeometricMargin,
    HingeLoss,
    KernelLogistic,
    Logistic,
    LogisticDual,
    MaxMargin,
    NearestPoints,
    Penalized,
    SlackBudget,
)
from karush.kernels.definitions import Kernel, Linear

type FormLike = Formulation | type[Formulation]


def is_variant(form: Formulation) -> bool:
    """Whether no value of `loss` and `lam` states this problem, so that it must be its own reference."""
    has_other_loss = form.loss_name not in ("hinge", "logistic") or "nu" in form.get_regularization()
    return has_other_loss or not form.has_intercept or form.target_type in ("real", "none")


def resolve_regularization(lam: float | None, ridge: float | None) -> dict[str, float]:
    """Both of lam and ridge, from either."""
    if ridge is None:
        lam = 1.0 if lam is None else parameters.positive("lam", lam, infinite=True)
        return {"lam": lam, "ridge": parameters.ridge_from_lam(lam)}
    if lam is not None:
        raise ValueError("Give lam or ridge, not both: ridge = 1/(2·lam).")
    return {"lam": parameters.lam_from_ridge(ridge), "ridge": ridge}


def select_forms(
    loss: str, class_count: int, lam: float, ridge: float, kernel: Kernel
) -> tuple[Formulation, list[FormLike]]:
    """The primal form of the reference, and the forms that are checked by default."""
    primal: Formulation
    if loss == "logistic":
        is_plain = kernel == Linear() and class_count == 2
        primal = (Logistic if is_plain else KernelLogistic)(ridge=ridge, kernel=kernel)
        return primal, [primal, LogisticDual]
    primal = Penalized(lam=lam, kernel=kernel)
    if lam < math.inf:
        return primal, [primal, DualQP, SlackBudget, HingeLoss]
    return primal, [GeometricMargin, MaxMargin, MaxMargin(squared=True, kernel=kernel), NearestPoints, DualQP]


def validate_forms(forms: Any) -> list[FormLike]:
    form_list = list(forms) if isinstance(forms, Iterable) and not isinstance(forms, str) else [forms]
    for form in form_list or [forms]:
        cls = form if isinstance(form, type) else type(form)
        if not issubclass(cls, Formulation) or inspect.isabstract(cls):
            raise ValueError(
                f"forms must hold formulations or their classes, such as [ks.DualQP], but it has {form!r}."
            )
    return form_list


def instantiate_form(form: FormLike, arguments: dict[str, Any]) -> Formulation:
    """A class takes those of the arguments that it has; an instance keeps its own."""
    if isinstance(form, type):
        accepted = inspect.signature(form).parameters
        for name, parameter in accepted.items():
            if name not in arguments and parameter.default is parameter.empty:
                raise ValueError(f"{form.__name__} needs {name}, which is not known here. Pass an instance.")
        form = form(**{name: value for name, value in arguments.items() if name in accepted})
    return form


def check_targets(form: Formulation, primal: Formulation, data: Data) -> None:
    if len(data.classes) > 2 and form.target_type != "multiclass":
        raise ValueError(f"{form} takes two classes, and y has {len(data.classes)}. Leave it out of forms.")
    if form.target_type != primal.target_type and {form.target_type, primal.target_type} & {"real", "none"}:
        raise ValueError(f"{form} and {primal} take different kinds of targets. Verify each on its own.")


def find_variant_reference(forms: list[FormLike], arguments: dict[str, Any]) -> Formulation | None:
    """The first form, if all are variants. A class that needs a budget is none."""
    try:
        instances = [instantiate_form(form, arguments) for form in forms]
    except ValueError:
        return None
    return instances[0] if instances and all(map(is_variant, instances)) else None
