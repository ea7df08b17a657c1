"""Telling a run's files from a user's by their content, where no record lists them."""

import json
import re
import struct
from pathlib import Path
from typing import Any

from pomdp_learn.workflows.output_folder import head_of

# What release 0.1.0 wrote. None of this follows the present release.
_SETTINGS_KEYS = (
    "problem steps episodes query_budget discount continuing query_cost seed learner ",
    "log columns holdout seed discount continuing learner ",
)
_RESULT_KEYS = (
    "value interval steps episodes queries lifetime_reward nodes estimate memoryless held_out "
    "details warnings"
)
_CURVE_HEADER = b"steps,episodes,queries,reward,lifetime_reward,exploration,value\n"
_PICTURE_SIZE = struct.pack(">II", 1200, 340)
_MODEL_HEADER = re.compile(
    rb"(# An added first step .*\n)?discount: \S+\nvalues: reward\nactions: .*\n"
    rb"states: s0-r0( s\d+-r\d+)* end( s\d+-r0-at-first)*( begin)?\n"
)
_MODEL_LINE = re.compile(rb"(T|O|R|start|observations): [^#\r]*\n")
_SECONDS_TO_WRITE = 120
_MOST_READ = 10_000_000


def saved_as(path: Path) -> tuple[str, int] | None:
    """A saved file's kind and version. Its first bytes tell, so a damaged one is known too."""
    head = head_of(path, 512)
    found = re.search(rb'{"format": "pomdp-learn", "version": (\d+), "kind": "([a-z ]+)"', head)
    return (found[2].decode(), int(found[1])) if found and head.startswith(b"PK") else None


def version_1_run_files(folder: Path) -> list[str]:
    """The settings and results that release 0.1.0 left in a folder. In doubt, a file is not one."""
    settings, result = (
        _written_json(folder / "settings.json"),
        _written_json(folder / "result.json"),
    )
    names = ["settings.json"] if " ".join(settings).startswith(_SETTINGS_KEYS) else []
    if " ".join(result) != _RESULT_KEYS:
        return names
    has_curve = result["lifetime_reward"] is not None
    looks_right = {
        "policy.npz": saved_as(folder / "policy.npz") == ("policy", 1),
        "model.pomdp": "hidden_states" in result["details"] and _is_learned(folder / "model.pomdp"),
        "curve.csv": has_curve and _is_curve(folder / "curve.csv", result["steps"]),
        "curve.png": has_curve and _is_plot(folder / "curve.png"),
    }
    # They were all written together, so one that is much newer has been edited.
    latest = (folder / "result.json").stat().st_mtime + _SECONDS_TO_WRITE
    return [
        *names,
        "result.json",
        *(
            name
            for name, ok in looks_right.items()
            if ok and (folder / name).stat().st_mtime < latest
        ),
    ]


def _written_json(path: Path) -> dict[str, Any]:
    """A JSON object that is laid out exactly as ours are, or else an empty one."""
    text = head_of(path, _MOST_READ)
    try:
        content = json.loads(text)
    except (ValueError, RecursionError):
        return {}
    as_ours = (json.dumps(content, indent=2) + "\n").encode()
    return content if isinstance(content, dict) and text == as_ours else {}


def _is_learned(model: Path) -> bool:
    if not (header := _MODEL_HEADER.match(head_of(model, _MOST_READ))):
        return False
    with model.open("rb") as file:
        file.seek(header.end())
        return all(map(_MODEL_LINE.fullmatch, file))


def _is_curve(table: Path, steps: int) -> bool:
    text = head_of(table, _MOST_READ)
    return text.startswith(_CURVE_HEADER) and text.splitlines()[-1].startswith(f"{steps},".encode())


def _is_plot(picture: Path) -> bool:
    """Matplotlib signs a picture unless told not to, as it was for ours."""
    head = head_of(picture, 200)
    return head[16:24] == _PICTURE_SIZE and b"pHYs" in head and b"Software" not in head
