"""Upgrades to older saved files, made on the header and arrays before any object is built."""

from typing import Any

import numpy as np

from pomdp_learn.core.arrays import Array

# Version 1 stored class names.
_TAGS = {
    "AgentState": "agent",
    "Alphabet": "alphabet",
    "Behaviour": "behaviour",
    "BeliefPolicy": "belief-policy",
    "Coding": "coding",
    "Controller": "controller",
    "CountedTree": "homing-counts",
    "Curve": "curve",
    "DualRPR": "dual-rpr",
    "Estimate": "estimate",
    "Fit": "expected-counts",
    "Histories": "histories",
    "HomingLearner": "homing-learner",
    "HomingSearch": "homing-search",
    "HomingTree": "homing-tree",
    "Job": "job",
    "Latent": "latent",
    "LatentLearner": "latent-learner",
    "Memory": "memory",
    "Mixture": "rpr-mixture",
    "Model": "model",
    "Moves": "moves",
    "Outcomes": "outcomes",
    "Phase": "homing-phase",
    "RPR": "rpr",
    "RegionLearner": "rpr-learner",
    "Regions": "rpr-regions",
    "Runner": "runner",
    "Session": "session",
    "Strategy": "homing-strategy",
    "Task": "task",
}
# For each tag, the fields of version 1 that have a new name, or None if they are no longer kept.
_FIELDS: dict[str, dict[str, str | None]] = {
    "behaviour": {"boldness": "temperature"},
    "homing-learner": {"ceiling": "horizon_limit", "stream_means": "batch_means"},
    "homing-phase": {"stream": "exploiting_reward", "exploited": None},
    "expected-counts": {"moves": "transitions", "views": "emissions", "score": "evidence"},
    "latent-learner": {
        "fit": "counts",
        "calm": "steady",
        "calm_since": "steady_since",
        "chance": None,
        "forecasts": None,
    },
}
_DROPPED_IN_3 = {"provenance": ("sketch", "digest", "hashed"), "task": ("binned", "drifting")}


def upgraded(content: Any, arrays: dict[str, Array], version: int) -> Any:
    """A header's content in the current version. Arrays that change are replaced in `arrays`."""
    if version == 1:
        for name, array in arrays.items():
            if array.dtype.names:  # its only records were steps
                arrays[name] = _with_masks(array)
        content = _from_version_1(content, arrays)
    if version <= 2:
        _from_version_2(content)
    return content


def _from_version_2(value: Any) -> None:
    if isinstance(value, dict):
        for name in _DROPPED_IN_3.get(str(value.get("tag")), ()) if "fields" in value else ():
            value["fields"].pop(name, None)
        value = list(value.values())
    for item in value if isinstance(value, list) else ():
        _from_version_2(item)


def _with_masks(steps: Array) -> Array:
    """Step records from before there were masks, when every action was allowed."""
    fields = [(name, steps.dtype[name]) for name in steps.dtype.names or ()]
    masked = np.zeros(steps.shape, np.dtype([*fields, ("mask", np.int32)], align=True))
    for name, _ in fields:
        masked[name] = steps[name]
    return masked


def _from_version_1(value: Any, arrays: dict[str, Array]) -> Any:
    if isinstance(value, list):
        return [_from_version_1(item, arrays) for item in value]
    if not isinstance(value, dict) or "array" in value:
        return value
    if "tuple" in value:
        return {"tuple": _from_version_1(value["tuple"], arrays)}
    if "dict" in value:
        return {"dict": {key: _from_version_1(item, arrays) for key, item in value["dict"].items()}}
    tag = _TAGS[value["type"]]
    names = {name: _FIELDS.get(tag, {}).get(name, name) for name in value["fields"]}
    kept = {new: _from_version_1(value["fields"][old], arrays) for old, new in names.items() if new}
    if tag == "coding":  # these are found afresh at the next refit
        for name, like in ("variance", "reward"), ("implied", "action"), ("first", "observations"):
            kept[name] = {"array": f"{name}{len(arrays)}"}
            arrays[kept[name]["array"]] = 0 * arrays[kept[like]["array"]]
    if tag == "latent-learner":
        kept["rivals"] = {"tag": "rivals", "fields": {"dense": kept.pop("counts")}}
        kept["logged"] = _logged_steps(arrays[kept["steps"]["array"]])
    if tag == "runner":
        policy = kept["behaviour"]["fields"]["policy"]["fields"]
        kept["met"] = _nothing_met(len(policy["actions"]["fields"]["names"]["tuple"]), arrays)
    return {"tag": tag, "fields": kept}


def _nothing_met(actions: int, arrays: dict[str, Array]) -> dict[str, Any]:
    """A runner's record of rows and masks, from before there were either."""
    met: dict[str, Any] = {"columns": None}
    for name, rows in ("cells", np.zeros((0, 0))), ("masks", np.ones((1, actions), bool)):
        arrays[f"met {name}"] = rows
        met[name] = {"tag": "distinct-rows", "fields": {"rows": {"array": f"met {name}"}}}
    return {"tag": "growing-seen", "fields": met}


def _logged_steps(steps: Array) -> int:
    """Version 1 did not note where a log ended, but only a log has steps with no known outcome
    or probability."""
    from_log = np.flatnonzero((steps["next_observation"] < 0) | np.isnan(steps["probability"]))
    return int(from_log.max(initial=-1)) + 1
