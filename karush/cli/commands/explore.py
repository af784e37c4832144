from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from karush.cli.options import DataOptions, KernelOptions, split_items
from karush.cli.output import check_output_paths


def explore(
    source: Annotated[
        str | None,
        Argument(metavar="[DATA]", help="A data file, or a built-in set such as moons. Default: 12 points."),
    ] = None,
    *,
    lam: Annotated[float, Option(help="λ, the coefficient of the loss; inf is the hard margin.")] = 1.0,
    loss: Annotated[str, Option(help="hinge or logistic.")] = "hinge",
    columns: Annotated[list[str] | None, Option(help="The two columns to show: A,B.")] = None,
    html: Annotated[
        Path | None, Option(metavar="FILE", help="Write a self-contained page instead of serving one.")
    ] = None,
    port: Annotated[int, Option(help="The port on 127.0.0.1; 0 chooses a free one.")] = 0,
    browser: Annotated[bool, Option(help="Open the page in the default browser.")] = True,
    kernel: KernelOptions,
    data: DataOptions,
) -> None:
    """Drag data points in a browser, and see the KKT conditions."""
    import karush as ks
    from karush.core.formatting import format_value

    X = None
    y = None
    names = None
    if source is not None:
        check_output_paths(source, html, label_file=data.label_file)
        dataset = data.read(source)
        X = dataset.X
        y = dataset.y
        names = dataset.schema.feature_names
        if selected := split_items(columns):
            for name in set(selected) - set(names):
                raise ValueError(f"There is no column {name!r}. Choose two of {format_value(names)}.")
            X = X[:, [names.index(name) for name in selected]]
            names = tuple(selected)
    elif columns or data != DataOptions():
        raise ValueError("The options that select or read data need DATA: a file or a built-in set.")
    explorer = ks.explore(X, y, lam=lam, kernel=kernel.build(), loss=loss, names=names)
    if html is None:
        explorer.show(port=port, open_browser=browser)
    else:
        explorer.save_html(html)
        print(f"Wrote {html}")
