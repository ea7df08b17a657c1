"""Policies as JSON. A controller is one that a person can write; docs/export.md has the format."""

from typing import Any

import numpy as np

from pomdp_learn.core.archive import PathLike, write_text
from pomdp_learn.core.errors import PomdpError
from pomdp_learn.data.alphabet import Alphabet
from pomdp_learn.data.provenance import Provenance
from pomdp_learn.data.symbols import pack, unpack
from pomdp_learn.formats.conditions import OTHERWISE
from pomdp_learn.formats.controller_json import Graph, graph_json
from pomdp_learn.formats.encoder_json import (
    columns_json,
    encoder_json,
    labels_json,
    read_columns,
    read_encoder,
    read_labels,
)
from pomdp_learn.formats.json_parts import Part, laid_out, read_json
from pomdp_learn.formats.vocabulary import Vocabulary
from pomdp_learn.models.moves import build_moves
from pomdp_learn.policies.policy import BeliefPolicy, Controller, Policy

VERSION = 1
_SHARED = (
    *("version", "actions", "observations", "columns", "encoder", "reward_thresholds"),
    *("places", "discount", "continuing", "fitted_to"),
)


def read_policy_json(path: PathLike) -> Policy:
    """The policy in a JSON file, whether `write_policy_json` or a person wrote it."""
    document = read_json(path)
    try:
        return policy_from(document)
    except PomdpError as error:
        raise type(error)(f"{path}: {error}") from None
    except RecursionError:
        raise PomdpError(f"{path}: a label is nested too deeply") from None


def write_policy_json(policy: Policy, path: PathLike) -> None:
    document: dict[str, Any] = {"version": VERSION, "actions": labels_json(policy.actions)}
    if policy.encoder:
        document |= columns_json(policy.encoder.columns)
        document["encoder"] = encoder_json(policy.encoder)
    else:
        document["observations"] = labels_json(policy.observations)
    if isinstance(policy, Controller):
        document |= graph_json(policy)
    else:
        assert isinstance(policy, BeliefPolicy)
        document |= _belief_json(policy)
    document |= {"discount": policy.discount, "continuing": policy.continuing}
    if origin := policy.provenance:
        document["fitted_to"] = {
            "steps": int(origin.steps),
            "optimism": float(origin.optimism),
            **({} if origin.mean_reward is None else {"mean_reward": origin.mean_reward}),
            **({"reading": origin.reading} if origin.reading else {}),
        }
    write_text(path, laid_out({k: v for k, v in document.items() if v is not None}) + "\n")


def policy_from(document: Part) -> Policy:
    """The policy that a parsed file describes."""
    keys = document.of(dict)
    if "version" in keys and document.entries()["version"].number(1) > VERSION:
        raise PomdpError(f"version {keys['version']} is newer than this release reads ({VERSION})")
    if "vectors" in keys:
        fields = document.fields(
            ["actions", "start", "moves", "rewards", "vectors"], [*_SHARED, "planned_discount"]
        )
        return _read_belief(fields, _vocabulary(fields, {}))
    if "rules" in keys:
        fields = document.fields(["rules"], _SHARED)
        graph = Graph.of_rules(fields["rules"])
    elif "nodes" in keys:
        # Tools reorder keys, so the first node is no default.
        is_one = len(document.entries()["nodes"].of(dict)) < 2
        fields = document.fields(["nodes", "start"][: 2 - is_one], [*_SHARED, "start"])
        graph = Graph.of_nodes(fields.get("start"), fields["nodes"])
    else:
        raise PomdpError(
            'this is not a policy: it needs "nodes" or "rules", as in '
            '{"rules": {"defect": "service", "other": "run"}}'
        )
    words = _vocabulary(fields, graph.conditions())
    if OTHERWISE not in graph.start:
        _check_start(graph, words, fields["rules" if graph.rules else "start"], fields)
    actions = read_labels(fields["actions"]) if "actions" in fields else graph.actions()
    return graph.controller(actions, words, **_purpose(fields))


def _check_start(graph: Graph, words: Vocabulary, place: Part, fields: dict[str, Part]) -> None:
    """Nodes may leave out declared observations that no episode starts with. Rules may not."""
    met = np.zeros(len(words.observations), bool)
    for text in graph.start:
        met[words.symbols(text, at_start=True) if not words.needs_reward(text) else []] = True
    is_declared = "observations" in fields or "encoder" in fields
    if not met.all() and (graph.rules or not is_declared or not graph.start):
        missed = words.observations.names[met.argmin()]
        case = "anything else" if words.observations.catch_all else repr(missed)
        raise place.error(f'nothing applies to {case}: add a line for "{OTHERWISE}"')


def _vocabulary(fields: dict[str, Part], conditions: dict[str, Part]) -> Vocabulary:
    if "observations" in fields and "columns" in fields:
        raise PomdpError('give "observations" for single labels or "columns" for rows, not both')
    if "encoder" in fields and "columns" not in fields:
        raise PomdpError('an "encoder" needs its "columns"')
    columns = (
        read_columns(fields["columns"], fields.get("places", Part({})))
        if "columns" in fields
        else None
    )
    return Vocabulary(
        conditions,
        read_labels(fields["observations"]) if "observations" in fields else None,
        columns,
        read_encoder(fields["encoder"], columns or ()) if "encoder" in fields else None,
        fields.get("reward_thresholds", Part([])).numbers(),
    )


def _purpose(fields: dict[str, Part]) -> dict[str, Any]:
    purpose = {"continuing": fields.get("continuing", Part(False)).of(bool)}
    if "discount" in fields:
        purpose["discount"] = fields["discount"].number(0, 1)
    if "fitted_to" in fields:
        # Format 2 also wrote hashes of the log, which are of no more use.
        optional = ["reading", "mean_reward", "hashes", "hashed_columns"]
        origin = fields["fitted_to"].fields(["steps", "optimism"], optional)
        amounts = int(origin["steps"].number(0)), origin["optimism"].number(0)
        mean = origin["mean_reward"].number() if "mean_reward" in origin else None
        found = Provenance(*amounts, origin.get("reading", Part({})).of(dict), None, mean)
        with fields["fitted_to"].blamed():
            found.validate()
        purpose["provenance"] = found
    return purpose


def _belief_json(policy: BeliefPolicy) -> dict[str, Any]:
    """The model's tables are lists of numbers, since nobody writes them by hand."""
    moves, names = policy.moves, policy.actions.names
    inner = moves.offsets[moves.start_row]
    state, action = np.divmod(moves.row[:inner], len(names))
    observation, reward_class = unpack(moves.symbol[:inner], policy.reward_classes)
    start = {"observation": moves.symbol, "state": moves.target, "chance": moves.weight}
    steps = {"state": state, "action": action, "observation": observation}
    steps |= {"reward_class": reward_class, "next_state": moves.target, "chance": moves.weight}
    vectors = zip(policy.vector_actions.tolist(), policy.vectors.T.tolist(), strict=True)
    return {
        "reward_thresholds": policy.reward_edges.tolist(),
        "start": {key: column[inner:].tolist() for key, column in start.items()},
        "moves": {key: column[:inner].tolist() for key, column in steps.items()},
        "rewards": dict(zip(names, policy.rewards.T.tolist(), strict=True)),
        "vectors": [{"action": names[action], "values": values} for action, values in vectors],
        "planned_discount": policy.planned_discount,
    }


def _read_belief(fields: dict[str, Part], words: Vocabulary) -> BeliefPolicy:
    actions: Alphabet = read_labels(fields["actions"])
    vectors = [item.fields(["action", "values"]) for item in fields["vectors"].items()]
    if not (states := len(vectors[0]["values"].numbers()) if vectors else 0):
        raise fields["vectors"].error("a belief policy needs a vector, with a value for each state")
    classes, numbers = len(words.reward_edges) + 1, {n: at for at, n in enumerate(actions.names)}
    seen = {"observation": len(words.observations), "state": states}
    first, begun, first_chance = _table(fields["start"], seen)
    more = {"action": len(actions), "reward_class": classes, "next_state": states}
    observation, state, action, reward_class, target, chance = _table(fields["moves"], seen | more)
    rewards, planned = fields["rewards"].fields(actions.names), fields.get("planned_discount")
    return BeliefPolicy(
        actions=actions,
        observations=words.observations,
        encoder=words.encoder,
        reward_edges=words.reward_edges,
        moves=build_moves(
            states * len(actions),
            (
                state * len(actions) + action,
                pack(observation, reward_class, classes),
                target,
                chance,
            ),
            (states * len(actions), first, begun, first_chance),
        ),
        vectors=np.stack([vector["values"].numbers(states) for vector in vectors], axis=1),
        vector_actions=np.array([v["action"].among("action", numbers) for v in vectors], np.int32),
        rewards=np.stack([rewards[name].numbers(states) for name in actions.names], axis=1),
        planned_discount=planned.number(0, 1) if planned else None,
        **_purpose(fields),
    )


def _table(part: Part, sizes: dict[str, int]) -> list[Any]:
    """Lists of one length: the indices below each of `sizes`, and then probabilities."""
    fields = part.fields([*sizes, "chance"])
    probabilities = fields["chance"].numbers()
    if (probabilities <= 0).any():
        raise fields["chance"].error("each chance must be above 0")
    return [
        *(fields[key].indices(size, len(probabilities)) for key, size in sizes.items()),
        probabilities,
    ]
