"""How release 0.1.0 named a study's results, and what its reports look like.

None of this follows the present release, whose learners may have other settings and defaults.
"""

import base64
import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pomdp_learn.models.model import Model
from pomdp_learn.workflows.output_folder import head_of

_RPR = {"regions": 10, "prior": 0.1, "rate": 0.1, "update": "refit", "cap": 30.0, "iterations": 50}
_HOMING = {
    "max_horizon": None,
    "schedule": "practical",
    "homing": None,
    "homing_time": None,
    "repeats": None,
}
_LATENT = {
    "max_states": 520,
    "max_nodes": None,
    "rewards_visible": True,
    "exploration": 1.0,
    "cautious": True,
    "threads": 2,
}
_LEARNERS: dict[str, tuple[str, dict[str, Any]]] = {
    "latent": ("Latent", _LATENT),
    "rpr": ("RPR", _RPR),
    "dual-rpr": ("DualRPR", _RPR | {"rate": None, "u1": 2.0, "goal": None, "meta_reward": None}),
    "homing-search": ("HomingSearch", _HOMING),
    "homing-tree": ("HomingTree", _HOMING),
}
_TABLE_HEADERS = {
    "summary.csv": b"problem,learner,runs,value,low,high,worst,lifetime_reward,steps,queries,"
    b"seconds\n",
    "results.csv": b"problem,learner,seed,value,lifetime_reward,steps,episodes,queries,seconds\n",
    "curves.csv": b"problem,learner,seed,steps,episodes,queries,reward,lifetime_reward,"
    b"exploration,value\n",
}
_PAGE_BEGINS, _PAGE_ENDS = b'<!doctype html>\n<html lang="en">\n', b"</pre>\n</html>\n"
_PICTURE_BEGINS = b'<img alt="Learning curves" src="data:image/png;base64,'
_MOST_READ = 100_000_000


def version_1_key(
    learner: str, settings: Mapping[str, Any], options: Mapping[str, Any], problem: str | Model
) -> str:
    """`settings` are those that the study gives. `problem` is a file's model, or else a name."""
    title, defaults = _LEARNERS.get(learner, (learner, {}))
    fields = ", ".join(f"{name}={value!r}" for name, value in {**defaults, **settings}.items())
    identity = hashlib.sha256(f"({title}({fields}), {sorted(options.items())!r})".encode())
    for part in problem.outcomes if isinstance(problem, Model) else ():
        identity.update(part.tobytes())
    identity.update(repr(problem.discount if isinstance(problem, Model) else problem).encode())
    return identity.hexdigest()[:16]


def version_1_report_files(folder: Path) -> list[str]:
    names = [
        name
        for name, header in _TABLE_HEADERS.items()
        if head_of(folder / name, len(header)) == header
    ]
    page = head_of(folder / "report.html", _MOST_READ)
    if page.startswith(_PAGE_BEGINS) and page.endswith(_PAGE_ENDS) and _PICTURE_BEGINS in page:
        names.append("report.html")
        picture = base64.b64encode(head_of(folder / "curves.png", _MOST_READ))
        if _PICTURE_BEGINS + picture + b'"' in page:
            names.append("curves.png")
    return names
