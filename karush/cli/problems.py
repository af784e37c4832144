"""The options that choose a formulation."""

import inspect
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from karush.cli.options import DataOptions

if TYPE_CHECKING:
    from karush.formulations import Formulation
    from karush.io import Dataset
    from karush.kernels.definitions import Kernel

LOSSES = ("hinge", "squared-hinge", "epsilon-insensitive", "logistic")


@dataclass(frozen=True)
class ProblemOptions:
    lam: Annotated[
        float | None, Option(help="λ or C, the coefficient of the loss (default 1); inf is the hard margin.")
    ] = None
    ridge: Annotated[float | None, Option(help="The coefficient of the penalty: 1/(2λ).")] = None
    budget: Annotated[float | None, Option(help="A bound on the total slack, in place of --lam.")] = None
    nu: Annotated[
        float | None, Option(help="A bound on the fraction of points with slack, for NuMargin and OneClass.")
    ] = None
    epsilon: Annotated[
        float | None, Option(help="Regression on real targets, with a tube of this half-width.")
    ] = None
    intercept: Annotated[bool, Option(help="Whether f has the constant term beta0.")] = True
    loss: Annotated[str, Option(help="hinge, squared-hinge, epsilon-insensitive or logistic.")] = "hinge"
    penalty: Annotated[str, Option(help="l2 or l1.")] = "l2"
    form: Annotated[str | None, Option(help="A formulation by name, such as DualQP or OneClass.")] = None

    def read(self, data: DataOptions, source: str, kernel: Kernel) -> tuple[Formulation, Dataset]:
        """The formulation, and the data with the kind of targets that it takes."""
        form = self.build(kernel)
        if form.target_type in ("real", "none"):
            return form, data.read(source, form.target_type)
        dataset = data.read(source)
        return self.build(kernel, many_classes=len(set(dataset.y)) > 2), dataset

    def build(self, kernel: Kernel, many_classes: bool = False) -> Formulation:
        from karush.core.parameters import check_choice, lam_from_ridge, ridge_from_lam
        from karush.formulations import get_formulation
        from karush.kernels.definitions import Linear

        values: dict[str, Any] = {name: getattr(self, name) for name in ("lam", "ridge", "budget", "nu")}
        values = {name: value for name, value in values.items() if value is not None}
        if len(values) > 1:
            raise ValueError("Give only one of --lam, --ridge, --budget and --nu.")
        if self.epsilon is not None:
            values["epsilon"] = self.epsilon
        if check_choice("penalty", self.penalty, ("l2", "l1")) == "l1":
            values["penalty"] = "l1"
        loss = check_choice("loss", self.loss.replace("_", "-"), LOSSES).replace("squared-", "squared ")
        if loss == "logistic":
            needs_linear_binary = self.penalty.lower() == "l1" or self.ridge == 0 or self.lam == float("inf")
            if needs_linear_binary and (many_classes or kernel != Linear()):
                raise ValueError(
                    "With a kernel or more than two classes, the logistic loss needs the l2 penalty and a "
                    "positive --ridge. Use those, or the linear kernel and two --classes."
                )
            default_name = "KernelLogistic" if many_classes or kernel != Linear() else "Logistic"
        elif loss == "squared hinge":
            default_name = "SquaredHinge"
        elif loss == "epsilon-insensitive" or "epsilon" in values:
            default_name = "EpsilonRegression"
        elif "nu" in values:
            default_name = "NuMargin"
        elif "budget" in values:
            default_name = "SlackBudget"
        else:
            default_name = "HingeLoss" if values.keys() & {"ridge", "penalty"} else "Penalized"
        kind = get_formulation(self.form or default_name)
        if loss not in ("hinge", kind.loss_name):
            raise ValueError(f"{kind.__name__} has the {kind.loss_name} loss. Leave out --form or --loss.")
        accepted = inspect.signature(kind).parameters
        if "lam" in values and "ridge" in accepted:
            values["ridge"] = ridge_from_lam(values.pop("lam"))
        elif "ridge" in values and "lam" in accepted:
            values["lam"] = lam_from_ridge(values.pop("ridge"))
        for name in values.keys() - accepted.keys():
            raise ValueError(f"{kind.__name__} has no --{name}. Leave it out, or choose another --form.")
        if not self.intercept:
            if "fit_intercept" not in accepted:
                raise ValueError(f"{kind.__name__} needs its intercept. Leave out --no-intercept.")
            values["fit_intercept"] = False
        if "budget" in accepted and self.budget is None:
            raise ValueError(f"{kind.__name__} needs --budget.")
        return kind(kernel=kernel, **values)
