from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from karush.cli.course import Kinds, SecretFile, StudentsFile, read_students, read_text
from karush.cli.options import AsJson
from karush.cli.output import NO, YES, check_output_paths, print_output

SUFFIXES = {".md": "markdown", ".tex": "latex"}


def exercise(
    seed: Annotated[int, Option(help="The same seed gives the same sheet.")] = 0,
    kind: Kinds = None,
    secret_file: SecretFile = None,
    student: Annotated[str | None, Option(help="The student whose sheet --secret-file gives.")] = None,
    students: StudentsFile = None,
    notation: Annotated[str, Option(help="beta for β, β₀ and λ; w for w, b and C.")] = "beta",
    key: Annotated[bool, Option("--key", help="Print the worked key instead of the sheet.")] = False,
    answer: Annotated[
        list[str] | None,
        Option(help="Check a part of your answer to --kind, such as beta=1/2,-1; repeat it."),
    ] = None,
    style: Annotated[
        str | None,
        Option("--format", help="text, markdown or latex. [default: by --output's suffix, or text]"),
    ] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", help="Write to this file; {student} in its name is replaced.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Print problems to do by hand, or their key, or check an answer."""
    import karush as ks
    from karush.core.parameters import check_choice
    from karush.display.document import Document
    from karush.io.atomic import open_atomic
    from karush.teaching.exercises.sheets import to_file_name

    if as_json and style:
        raise ValueError("Give only one of --json and --format.")
    by_suffix = SUFFIXES.get(output.suffix.lower()) if output else None
    style = (
        "json"
        if as_json
        else check_choice("--format", style or by_suffix or "text", ("text", *SUFFIXES.values()))
    )
    if students and (student or answer or "{student}" not in str(output)):
        raise ValueError("--students needs an output such as -o {student}.tex, and no --student or --answer.")
    names = [*read_students(students)] if students else [student]
    paths = [output and Path(str(output).replace("{student}", to_file_name(name or ""))) for name in names]
    for source in filter(None, (secret_file, students)):
        check_output_paths(source, *paths)
    secret = None if secret_file is None else read_text(secret_file)
    feedback = None
    for name, path in zip(names, paths, strict=True):
        sheet = ks.exercise(seed, kind or None, secret=secret, student=name, notation=notation)
        if answer and (key or len(sheet.questions) != 1):
            raise ValueError("--answer needs the one --kind that it answers, and no --key.")
        feedback = sheet.check(**_parse_answers(answer)) if answer else None
        document: Document = feedback if feedback is not None else sheet.key() if key else sheet
        text = getattr(document, f"to_{style}")()
        if path:
            with open_atomic(path) as file:
                file.write(f"{text}\n".encode())
        else:
            print_output(text)
    raise Exit(YES if feedback is None or feedback.correct else NO)


def _parse_answers(answers: list[str]) -> dict[str, str]:
    parts = {}
    for answer in answers:
        name, equals, value = (piece.strip() for piece in answer.partition("="))
        if not equals or name in parts:
            raise ValueError(
                f"Give each --answer once, as NAME=VALUE such as beta0=1/2, but one is {answer!r}."
            )
        parts[name] = value
    return parts
