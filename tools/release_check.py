"""Checks the committed tree before a release, in clean environments.

    python tools/release_check.py python3.11 python3.12 python3.13

installs: each interpreter installs the wheel, the sdist and a git URL, and runs the main job.
floors: the first interpreter, which should be the oldest, installs every dependency at its
declared lower bound, and runs the tests. PYTEST_ADDOPTS can choose among them.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import tomllib
from itertools import chain
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
MAIN_JOB = "learn", "shuttle", "--steps", "2000", "--json"


def run(*command: object) -> None:
    """Run a command, and show what it printed only if it fails."""
    words = [str(part) for part in command]
    done = subprocess.run(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode:
        raise SystemExit(f"{done.stdout}\nfailed: {' '.join(words)}")


def build(work: Path) -> dict[str, str]:
    run(sys.executable, "-m", "venv", work / "builder")
    run(work / "builder/bin/pip", "install", "build")
    run(work / "builder/bin/python", "-m", "build", "--outdir", work / "dist", work / "clone")
    wheel, sdist = (str(next(work.glob(f"dist/*.{suffix}"))) for suffix in ("whl", "tar.gz"))
    return {"wheel": wheel, "sdist": sdist, "git": f"git+{(work / 'clone').as_uri()}"}


def check(python: str, requirement: str, work: Path, copies: int) -> None:
    """Start `copies` first runs at once, from an install that they must not write to."""
    home = work / "venv"
    run(python, "-m", "venv", home)
    run(home / "bin/pip", "install", requirement)
    package = next(home.glob("lib/*/site-packages/pomdp_learn"))
    assert (package / "py.typed").exists() and any(package.glob("studies/papers/*.toml"))
    run("chmod", "-R", "a-w", package)
    before = set(package.rglob("*"))  # root may write anywhere, so look at what happened too
    environment = os.environ | {"XDG_CACHE_HOME": str(work / "cache")}
    command = [home / "bin/pomdp-learn", *MAIN_JOB]
    jobs = [
        subprocess.Popen(command, cwd=work, env=environment, stdout=subprocess.PIPE)
        for _ in range(copies)
    ]
    values = [json.loads(job.communicate()[0])["value"] for job in jobs]
    values.append(json.loads(subprocess.check_output(command, cwd=work, env=environment))["value"])
    assert len(set(values)) == 1 and values[0] > 7.9, values
    assert set(package.rglob("*")) == before, "a run wrote into the installed package"


def floors(project: dict) -> list[str]:
    """Each dependency that users can get, pinned at its lower bound."""
    extras = [listed for name, listed in project["optional-dependencies"].items() if name != "dev"]
    pins = []
    for text in chain(project["dependencies"], *extras):
        if not (found := re.match(r"([\w.-]+)[^;]*?>=\s*([\w.]+)", text)):
            raise SystemExit(f"pyproject.toml gives no lower bound in {text!r}")
        pins.append("==".join(found.groups()))
    return pins


def check_floors(python: str, work: Path) -> None:
    """Exact pins, so that bounds which cannot be installed together fail rather than rise."""
    clone, home = work / "clone", work / "floors"
    pins = floors(tomllib.loads((clone / "pyproject.toml").read_text())["project"])
    (work / "floors.txt").write_text("\n".join(pins))
    run(python, "-m", "venv", home)
    run(home / "bin/pip", "install", "--prefer-binary", "-c", work / "floors.txt", f"{clone}[dev]")
    environment = os.environ | {"NUMBA_CACHE_DIR": str(work / "cache"), "PYTHONPATH": ""}
    subprocess.run([home / "bin/pytest", "-q"], cwd=clone, env=environment, check=True)
    print(f"floors on {python}: passed with {' '.join(pins)}", flush=True)


def check_installs(interpreters: list[str], built: Path) -> None:
    for kind, requirement in build(built).items():
        for python in interpreters:
            with tempfile.TemporaryDirectory() as work:
                check(python, requirement, Path(work), copies=2 if kind == "wheel" else 1)
            print(f"{kind} on {python}: passed", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("interpreters", nargs="*", default=[sys.executable])
    parser.add_argument("--only", choices=["installs", "floors"])
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        run("git", "clone", "--quiet", ROOT, Path(work, "clone"))
        if given.only != "floors":
            check_installs(given.interpreters, Path(work))
        if given.only != "installs":
            check_floors(given.interpreters[0], Path(work))


if __name__ == "__main__":
    main()
