import re
from importlib.resources import files

from karush.plots import style
from karush.teaching.explorer.page import build_stylesheet, read_asset

MODULE_NAMES = [path.name for path in (files("karush.teaching.explorer") / "static").glob("*.js")]


def test_each_module_imports_exactly_the_names_that_it_uses():
    """The modules are concatenated, so a browser would not notice a missing import."""
    sources = {name: read_asset(name) for name in MODULE_NAMES}
    owners = {
        export: name
        for name, source in sources.items()
        for export in re.findall(r"^export (?:function|const|class) (\w+)", source, re.MULTILINE)
    }
    for name, source in sources.items():
        imports = re.findall(r'^import \{([^}]*)\} from "\./(.*)";', source, re.MULTILINE)
        imported = {(word, module) for words, module in imports for word in re.findall(r"\w+", words)}
        code = re.sub(r'(?m)^import \{[^}]*\}.*|//.*|/\*[\s\S]*?\*/|"[^"\n`]*"', "", source)
        used = {(word, owners[word]) for word in re.findall(r"\w+", code) if owners.get(word, name) != name}
        assert imported == used, name


def test_the_colours_are_those_of_the_plots(monkeypatch):
    monkeypatch.setattr(style, "RED", "#ABCDEF")
    assert "--ks-red: #ABCDEF;" in build_stylesheet()
    assert not re.search(r"#[0-9a-fA-F]{3,8}\b", read_asset("explorer.css"))
