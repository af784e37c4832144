"""The files in static/, assembled for a host."""

import base64
import gzip
import re
import secrets
from importlib.resources import files

import jinja2

from karush.plots import style
from karush.teaching.explorer.frames import Json, encode_json

IMPORT_PATTERN = re.compile(r'^import \{[^}]*\} from "\./([\w.-]+)";\n', re.MULTILINE)


def read_asset(name: str) -> str:
    return (files(__package__) / "static" / name).read_text(encoding="utf-8")


def build_script(entry_name: str) -> str:
    """One module from `entry_name` and its imports, since a widget and a single file can load no others.

    The modules are concatenated, so their top-level names must be distinct.
    """
    sources: dict[str, str] = {}

    def add_module(name: str) -> None:
        if name not in sources:
            source = read_asset(name)
            for dependency in IMPORT_PATTERN.findall(source):
                add_module(dependency)
            sources[name] = IMPORT_PATTERN.sub("", source)

    add_module(entry_name)
    return "\n".join(sources.values())


def build_stylesheet() -> str:
    palette = {
        "negative": style.get_colour(0),
        "positive": style.get_colour(1),
        "success": style.get_colour(2),
        "negative-region": style.REGION_COLOURS[0],
        "positive-region": style.REGION_COLOURS[1],
        "black": style.BLACK,
        "grey": style.GREY,
        "red": style.RED,
    }
    variables = " ".join(f"--ks-{name}: {colour};" for name, colour in palette.items())
    return f".ks-explorer {{ {variables} }}\n{read_asset('explorer.css')}"


def render_page(recording: Json | None = None) -> str:
    """The server's page, or with a `recording` a page that may open no connection."""
    compressed = gzip.compress(encode_json(recording).encode(), 6, mtime=0) if recording else b""
    template = jinja2.Template(read_asset("page.html"), autoescape=True)
    return template.render(
        nonce=secrets.token_urlsafe(),
        stylesheet=build_stylesheet(),
        script=build_script("file-host.js" if recording else "server-host.js"),
        recording=base64.b64encode(compressed).decode(),
    )
