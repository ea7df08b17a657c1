"""The manual's examples run: its `python` blocks, and its `sh` blocks' pomdp-learn commands."""

import doctest
import re
import shlex
import shutil
from pathlib import Path

import pytest
from support import ROOT

import pomdp_learn
from pomdp_learn.cli.main import main

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLE = re.compile(r"^```(python|sh|toml|json \S+)\n(.*?)^```", re.MULTILINE | re.DOTALL)
# These pages carry on in the tutorial's folder, as their reader does.
AFTER_TUTORIAL = "explaining.md", "own-rules.md", "deciding.md", "export.md"
FIRST_PAGES = [p for p in PAGES if EXAMPLE.search(p.read_text()) and p.name not in AFTER_TUTORIAL]


@pytest.mark.parametrize("page", FIRST_PAGES, ids=lambda page: page.name)
def test_the_examples_run(page):
    shutil.copytree(ROOT / "examples", "examples")
    run_examples(page)
    if page.name == "tutorial-log.md":
        for name in AFTER_TUTORIAL:
            run_examples(page.with_name(name))


def run_examples(page):
    names = {}
    for language, code in EXAMPLE.findall(page.read_text()):
        if language == "toml":
            Path("study.toml").write_text(code)
        elif language.startswith("json"):
            Path(language.split()[1]).write_text(code)
        elif language == "python":
            exec(code, names)
        else:
            for command in re.findall("^pomdp-learn (.*)", code, re.MULTILINE):
                main(shlex.split(command, comments=True))


def test_the_package_docstring_runs():
    assert doctest.testmod(pomdp_learn) == (0, 3)


def test_the_readme_links_every_page():
    readme, *manual = PAGES
    assert [page.name for page in manual if f"(docs/{page.name})" not in readme.read_text()] == []


def test_links_lead_somewhere():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
            path = page.parent / target if target else page
            assert path.exists(), (page.name, target)
            if anchor:
                headings = re.findall("^#+ (.*)", path.read_text(), re.MULTILINE)
                assert anchor in [
                    re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
                    for heading in headings
                ]
