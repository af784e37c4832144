"""Run a student's code. This belongs in a worker process, since it changes the process for good."""

import os
import sys
import traceback
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

MAX_MESSAGE_LENGTH = 300


class SubmissionError(Exception):
    """The student's code raised an exception."""


def isolate_process(working_directory: Path) -> None:
    """Give the code a directory of its own, no input, no output and no windows."""
    os.chdir(working_directory)
    sys.path.insert(0, str(working_directory))
    null = os.open(os.devnull, os.O_RDWR)
    for descriptor in (0, 1, 2):
        os.dup2(null, descriptor)
    sys.stdin = open(os.devnull)  # noqa: SIM115  (they stay open until the process ends)
    sys.stdout = open(os.devnull, "w", errors="ignore")  # noqa: SIM115
    sys.stderr = sys.stdout
    os.environ["MPLBACKEND"] = "Agg"
    if "matplotlib" in sys.modules:
        sys.modules["matplotlib"].use("Agg")


def run_code(sources: Mapping[str, str], predefined: Mapping[str, object]) -> dict[str, Any]:
    """The global names after the code has run as the main program."""
    module = ModuleType("__main__")
    vars(module).update(predefined, display=print, __file__=next(iter(sources), ""))
    sys.modules["__main__"] = module
    sys.argv = [module.__file__ or ""]
    for location, source in sources.items():
        try:
            exec(compile(source, location, "exec", dont_inherit=True), vars(module))
        except BaseException as error:
            if isinstance(error, SystemExit) and not error.code:
                break
            raise SubmissionError(describe_exception(error, sources)) from None
    return vars(module)


def describe_exception(error: BaseException, sources: Mapping[str, str]) -> str:
    """The exception, and the last line of the student's own code on the way to it."""
    frames = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
    message = str(error)
    if isinstance(error, SyntaxError):
        frames.append((error.filename or "", error.lineno))
        message = error.msg
    locations = [f" in {name}, line {line}" for name, line in frames if name in sources]
    text = " ".join(f"{type(error).__name__}{''.join(locations[-1:])}: {message}".split())
    return text[:MAX_MESSAGE_LENGTH].removesuffix(":")
