"""The commands, and the conversion of errors to messages and exit statuses."""

import pkgutil
import sys
import warnings
from importlib import import_module

import typer

from karush.cli import commands
from karush.cli.options import expand_option_groups
from karush.cli.output import BAD_INPUT, INCONCLUSIVE, NO, enable_ascii_fallback, report_error
from karush.core.errors import NoSolutionError, NotCertifiedError


def build_application() -> typer.Typer:
    """Each file in commands/ has a function of the same name, which becomes that command."""
    application = typer.Typer(
        help="Duality and the KKT conditions, for SVMs, logistic regression and convex problems in CVXPY.",
        epilog="Exit status: 0 success; 1 not optimal, not equivalent or no solution; 2 bad input; "
        "3 inconclusive; 130 interrupted.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for module in pkgutil.iter_modules(commands.__path__):
        command = getattr(import_module(f"{commands.__name__}.{module.name}"), module.name)
        application.command(module.name)(expand_option_groups(command))
    return application


def run_command(arguments: list[str]) -> None:
    as_json = "--json" in arguments
    enable_ascii_fallback()
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            build_application()(arguments, prog_name="karush")
    except NoSolutionError as error:
        report_error("no solution", error, NO, as_json)
    except NotCertifiedError as error:
        report_error("inconclusive", error, INCONCLUSIVE, as_json)
    except (ValueError, OSError, ImportError, MemoryError) as error:
        report_error("error", error, BAD_INPUT, as_json)
    except OverflowError:
        message = "The numbers overflow float64. Bring the data and the parameters nearer to 1."
        report_error("error", OverflowError(message), BAD_INPUT, as_json)


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    print(f"warning: {message}", file=sys.stderr)
