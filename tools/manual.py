"""MkDocs hooks: the pages that are made from the README, the changelog and the docstrings."""

import inspect
import re
from pathlib import Path
from textwrap import fill

from mkdocs.structure.files import File

import pomdp_learn as pl

ROOT = Path(__file__).parents[1]
ARGUMENT = re.compile(r"^(\w+(?:, \w+)*): (.*(?:\n {4}.*)*)", re.MULTILINE)


def on_files(files, config):
    pages = {
        "index.md": (ROOT / "README.md").read_text().replace("(CHANGELOG.md", "(changelog.md"),
        "changelog.md": (ROOT / "CHANGELOG.md").read_text(),
        "api.md": "\n\n".join(["# Python API", *map(entry, sorted(pl.__all__, key=str.lower))]),
    }
    for name, text in pages.items():
        files.append(File.generated(config, name, content=text.replace("](docs/", "](")))
    for path in ROOT / "LICENSE", *(ROOT / "examples").iterdir():
        files.append(File.generated(config, path.relative_to(ROOT).as_posix(), abs_src_path=path))
    return files


def on_page_markdown(markdown, **_):
    return markdown.replace("](../examples/", "](examples/")


def entry(name):
    """A public name, and for a class its own public methods and properties."""
    found = getattr(pl, name)
    parts = [f"## {name}", described(name, found)]
    for part, member in vars(found).items() if inspect.isclass(found) else ():
        function = getattr(member, "func", None) or getattr(member, "fget", None)
        is_method = inspect.isfunction(member) or isinstance(member, classmethod)
        if not part.startswith("_") and (function or is_method) and member.__doc__:
            text = prose(function) if function else described(part, getattr(found, part))
            parts += [f"### {name}.{part}", text]
    return "\n\n".join(parts)


def described(name, found):
    """Its signature without types, which the prose gives better, and then its docstring."""
    if inspect.isclass(found) and issubclass(found, BaseException):
        return prose(found)
    shown = (p for p in inspect.signature(found).parameters.values() if p.name != "self")
    bare = inspect.Signature([p.replace(annotation=p.empty) for p in shown])
    call = fill(f"{name}{bare}", 88, subsequent_indent="    ", break_on_hyphens=False)
    return f"```python\n{call}\n```\n\n{prose(found)}"


def prose(found):
    """Each line `name: meaning` becomes an entry of a definition list."""
    text = (inspect.getdoc(found) or "").replace("<", "&lt;")
    return ARGUMENT.sub(lambda line: f"\n`{line[1]}`\n: {' '.join(line[2].split())}\n", text)
