"""Installs a wheel, an sdist and a git URL in clean environments, and runs the main job in each.

    python tools/release_check.py python3.11 python3.12 python3.13

Each interpreter gets every kind of install. The committed tree is what is checked.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
MAIN_JOB = "learn", "shuttle", "--steps", "2000", "--json"


def run(*command: object) -> None:
    subprocess.run([str(part) for part in command], check=True, stdout=subprocess.DEVNULL)


def build(work: Path) -> dict[str, str]:
    run("git", "clone", "--quiet", ROOT, work / "clone")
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
    assert (package / "py.typed").exists() and any(package.glob("training/studies/papers/*.toml"))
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


def main(interpreters: list[str]) -> None:
    with tempfile.TemporaryDirectory() as built:
        for kind, requirement in build(Path(built)).items():
            for python in interpreters:
                with tempfile.TemporaryDirectory() as work:
                    check(python, requirement, Path(work), copies=2 if kind == "wheel" else 1)
                print(f"{kind} on {python}: passed", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or [sys.executable])
