from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from karush.cli.options import AsJson, LayoutOptions, Source
from karush.cli.output import check_output_paths, print_result


def predict(
    saved: Annotated[Path, Argument(metavar="MODEL", help="A file from karush solve --save or ks.save.")],
    source: Source,
    layout: LayoutOptions,
    drop_extra: Annotated[
        bool, Option("--drop-extra", help="Leave out LIBSVM features that training did not have.")
    ] = False,
    out: Annotated[Path | None, Option(help="Write every row's prediction to this CSV file.")] = None,
    as_json: AsJson = False,
) -> None:
    """Predict with a saved model.

    If the data has targets, also report the accuracy or R².
    """
    from karush.io.atomic import open_atomic
    from karush.models.predictions import Predictions
    from karush.models.saved import load_model

    model = load_model(saved)
    check_output_paths(saved, out)
    check_output_paths(source, out, label_file=layout.label_file)
    predictions = Predictions.from_dataset(
        model, model.schema.read(source, drop_extra=drop_extra, **asdict(layout))
    )
    if out:
        with open_atomic(out) as file:
            file.write(predictions.to_csv().encode())
    print_result(predictions, as_json)
