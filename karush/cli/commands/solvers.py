from karush.cli.options import AsJson
from karush.cli.output import print_result


def solvers(as_json: AsJson = False) -> None:
    """List the solvers and what each accepts."""
    from karush.solvers.table import list_solvers

    print_result(list_solvers(), as_json)
