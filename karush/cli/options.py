"""Options that several commands share. A parameter whose type is a dataclass stands for its fields."""

import inspect
from collections.abc import Callable
from dataclasses import asdict, dataclass, is_dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

if TYPE_CHECKING:
    from karush.core.data import TargetType
    from karush.io import Dataset
    from karush.kernels.definitions import Kernel

Source = Annotated[
    str,
    Argument(
        metavar="DATA",
        help="A CSV, Excel, LIBSVM, ARFF, Parquet, .mat or .npz file, or a built-in set such as moons.",
    ),
]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Tol = Annotated[float, Option(help="The largest relative duality gap that counts as optimal.")]
TimeLimit = Annotated[float | None, Option(help="The time limit in seconds.")]


def _check_plot_format(file: Path | None) -> Path | None:
    """A bad name is refused before the solve, and not after it."""
    if file is not None:
        from karush.plots.files import check_image_path

        check_image_path(file)
    return file


Plot = Annotated[
    Path | None,
    Option(metavar="FILE", help="Draw the result in a .png, .pdf or .svg file.", callback=_check_plot_format),
]


@dataclass(frozen=True)
class LayoutOptions:
    drop_missing: Annotated[bool, Option("--drop-missing", help="Leave out rows with a missing value.")] = (
        False
    )
    header: Annotated[bool | None, Option(help="Whether the first row holds names.")] = None
    sep: Annotated[str | None, Option(help="The column separator, such as ; or tab.")] = None
    decimal: Annotated[str | None, Option(help="The decimal mark.")] = None
    skip_rows: Annotated[int, Option(help="Lines to skip at the top.")] = 0
    sheet: Annotated[str | None, Option(help="The sheet of a workbook.")] = None
    encoding: Annotated[str | None, Option(help="The encoding of a text file, such as cp1250.")] = None
    variables: Annotated[str | None, Option(help="The arrays of a .mat or .npz file: Xval,yval.")] = None
    label_file: Annotated[Path | None, Option(help="A second file that holds the labels.")] = None


@dataclass(frozen=True)
class DataOptions(LayoutOptions):
    label: Annotated[str | None, Option(help="The label column (default: named label, or last).")] = None
    standardize: Annotated[bool, Option("--standardize", help="Give columns mean 0 and variance 1.")] = False
    one_hot: Annotated[bool, Option("--one-hot", help="Encode text columns as 0/1 features.")] = False
    classes: Annotated[list[str] | None, Option(help="Keep these classes only: A,B.")] = None
    ignore: Annotated[list[str] | None, Option(help="Columns to leave out: A,B.")] = None
    categorical: Annotated[list[str] | None, Option(help="Columns of category codes: A,B.")] = None
    index: Annotated[bool | None, Option(help="Whether the first column only numbers the rows.")] = None

    def read(self, source: str, target_type: TargetType = "multiclass") -> Dataset:
        from karush.io import read

        options = asdict(self)
        for name in ("classes", "ignore", "categorical"):
            options[name] = split_items(options[name]) or None
        return read(source, target_type=target_type, **options)


@dataclass(frozen=True)
class KernelOptions:
    kernel: Annotated[str, Option(help="linear, rbf, poly, sigmoid or precomputed.")] = "linear"
    gamma: Annotated[float | None, Option(help="For rbf (default 1/(p·Var X)) and poly (default 1).")] = None
    sigma: Annotated[float | None, Option(help="For rbf, in place of --gamma = 1/(2·sigma²).")] = None
    degree: Annotated[int | None, Option(help="For poly (default 3).")] = None
    coef0: Annotated[float | None, Option(help="For poly (default 1).")] = None
    kappa: Annotated[float | None, Option(help="For sigmoid (default 1).")] = None
    theta: Annotated[float | None, Option(help="For sigmoid (default 0).")] = None
    clip: Annotated[bool, Option("--clip", help="Set the kernel's negative eigenvalues to zero.")] = False

    def build(self) -> Kernel:
        from karush.kernels.definitions import Clipped, as_kernel

        kind = type(as_kernel(self.kernel))
        parameters = {k: v for k, v in asdict(self).items() if v is not None and k not in ("kernel", "clip")}
        for name in parameters.keys() - inspect.signature(kind).parameters.keys():
            raise ValueError(f"The {self.kernel} kernel has no --{name}. Leave it out, or choose a --kernel.")
        return Clipped(kind(**parameters)) if self.clip else kind(**parameters)


def split_items(values: list[str] | None) -> list[str]:
    """One value is split at its commas; repeated options are taken as they are."""
    return [item.strip() for item in values[0].split(",")] if values and len(values) == 1 else values or []


def expand_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """The command with each dataclass parameter replaced by that dataclass's fields."""
    groups: dict[str, Any] = {}
    expanded: list[inspect.Parameter] = []
    for name, parameter in inspect.signature(command).parameters.items():
        if isinstance(parameter.annotation, type) and is_dataclass(parameter.annotation):
            groups[name] = parameter.annotation
            expanded += inspect.signature(parameter.annotation).parameters.values()
        else:
            expanded.append(parameter)

    @wraps(command)
    def run_command(**values: Any) -> None:
        instances = {
            name: group(**{field: values.pop(field) for field in inspect.signature(group).parameters})
            for name, group in groups.items()
        }
        command(**values, **instances)

    keywords = [parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY) for parameter in expanded]
    run_command.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
    run_command.__annotations__ = {parameter.name: parameter.annotation for parameter in expanded}
    return run_command
