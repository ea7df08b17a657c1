"""A policy as Python or C source with no dependencies.

The templates restate the kernels of policies/memory.py and the features of the encoder, with the
same arithmetic in the same order, so that they choose as an `Actor` does, draw for draw. Users'
text reaches them only through `ascii` in Python, and through the filters of c_text.py in C.
"""

import math
import textwrap
from collections.abc import Iterable
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from pomdp_learn.core.archive import PathLike, write_text
from pomdp_learn.data.alphabet import Alphabet
from pomdp_learn.data.columns import Column, position_of
from pomdp_learn.data.symbols import unpack
from pomdp_learn.formats import c_text
from pomdp_learn.formats.json_parts import laid_out
from pomdp_learn.models.moves import OTHER, Moves
from pomdp_learn.policies.encoder import Encoder
from pomdp_learn.policies.features import (
    FILL_SWEEPS,
    Feature,
    Groups,
    LabelScores,
    Reading,
    Thresholds,
)
from pomdp_learn.policies.memory import Machine
from pomdp_learn.policies.policy import Controller, Policy

SOURCE_SUFFIXES = ".py", ".c"
_MOST_EXPLAINED = 2000  # moves; a larger table is not for reading


def write_source(policy: Policy, path: PathLike) -> None:
    """Write a policy in the language that the suffix of `path` names."""
    import jinja2

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("pomdp_learn.formats"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters.update(
        python=lambda value: laid_out(value, ascii, used=20),
        wrapped=_wrapped,
        c_string=c_text.string,
        c_comment=c_text.comment,
    )
    suffix = Path(path).suffix.lower()
    own = _python_parts(policy) if suffix == ".py" else _c_parts(policy, Path(path).stem)
    text = templates.get_template(f"policy{suffix}.jinja").render(
        policy=policy,
        machine=policy.machine(),
        is_controller=isinstance(policy, Controller),
        sweeps=FILL_SWEEPS,
        **own,
    )
    write_text(path, text)


def _python_parts(policy: Policy) -> dict[str, Any]:
    machine, parts = policy.machine(), dict[str, Any]()
    if isinstance(policy, Controller):
        names, moves = policy.actions.names, policy.moves
        parts["start"] = _edges(policy, moves, moves.start_row, 1)
        parts["nodes"], imposable = {}, set[int]()
        for node, probabilities in enumerate(policy.choices.tolist()):
            rows = [_edges(policy, moves, node * len(names) + at) for at in range(len(names))]
            imposable.update(at for at, row in enumerate(rows) if not (row or probabilities[at]))
            parts["nodes"][node] = {
                "choose": {name: x for name, x in zip(names, probabilities, strict=True) if x},
                "after": {name: row for name, row in zip(names, rows, strict=True) if row},
            }
        recovery = {names[at]: _edges(policy, machine.recovery, at) for at in sorted(imposable)}
        parts["recovery"] = {name: edges for name, edges in recovery.items() if edges}
    else:
        parts["moves"] = _with_recovery(machine)
    parts["actions"] = _named(policy.actions)
    if not (encoder := policy.encoder):
        return parts | {"observations": _named(policy.observations)}
    keys = (" ".join(map(str, bins)) for bins in encoder.combinations.tolist())
    used = [column for column in encoder.columns if column.name in encoder.used]
    return parts | {
        "columns": {column.name: column.place or column.name for column in encoder.columns},
        "used": [(column, column.labels and _named(column.labels)) for column in used],
        "features": [_feature(feature, encoder, by_name=True) for feature in encoder.features],
        "symbols": dict(zip(keys, encoder.symbols.names, strict=True)),
    }


def _named(labels: Alphabet) -> dict[str, Any]:
    return dict(zip(labels.names, labels.values, strict=True))


class _Other:
    def __repr__(self) -> str:
        return "OTHER"


def _edges(policy: Policy, moves: Moves, row: int, classes: int = 0) -> dict[Any, Any]:
    """A row's moves by name: a node or the probabilities of several, for each symbol."""
    classes, edges = classes or policy.reward_classes, dict[Any, Any]()
    listed = zip(
        *(x[moves.offsets[row] : moves.offsets[row + 1]].tolist() for x in moves[1:]), strict=True
    )
    for symbol, group in groupby(listed, lambda move: move[0]):
        probabilities = {target: chance for _, target, chance in group}
        observation, reward_class = unpack(symbol, classes)
        name = policy.observations.names[observation]
        key = OTHER if symbol == OTHER else name if classes == 1 else (name, reward_class)
        edges[key] = (
            probabilities if list(probabilities.values()) != [1] else next(iter(probabilities))
        )
    if OTHER in edges:
        edges[_Other()] = edges.pop(OTHER)
    return edges


def _with_recovery(machine: Machine) -> Moves:
    """One table, in which the rows of the recovery follow that of the start."""
    moves, recovery = machine.moves, machine.recovery
    offsets = np.r_[moves.offsets, moves.offsets[-1] + recovery.offsets[1:]]
    return Moves(offsets, *map(np.concatenate, zip(moves[1:], recovery[1:], strict=True)))


def _feature(feature: Feature, encoder: Encoder, by_name: bool) -> dict[str, Any]:
    """A feature as plain data. Labels are given `by_name`, or else by their indices."""
    if isinstance(feature, Thresholds):
        return {"column": feature.column, "thresholds": feature.cuts.tolist()}
    if isinstance(feature, Groups):
        groups, rest = _lookup(feature, encoder.columns, by_name)
        return {"column": feature.column, "groups": groups, "rest": rest}
    terms = []
    for at, term in enumerate(feature.terms):
        own: dict[str, Any] = {"column": term.column, "weight": float(feature.weights[at])}
        if isinstance(term, Reading):
            centre = None if term.centre is None else float(term.centre)
            own |= {"within": [float(term.low), float(term.high)], "centre": centre}
        else:
            own["scores"] = _lookup(term, encoder.columns, by_name)[0]
        terms.append(own | {"mean": float(feature.means[at]), "fill": feature.fill[at].tolist()})
    return {"thresholds": feature.cuts.tolist(), "offset": float(feature.offset), "terms": terms}


def _lookup(
    part: Groups | LabelScores, columns: tuple[Column, ...], by_name: bool
) -> tuple[dict[Any, Any], Any]:
    """What the part's own reader makes of each cell, in rising order, and of any other."""
    position, read = position_of(columns, part.column), part.reader(columns)
    labels = columns[position].labels
    numbers = (float(x) for x in part.values.values if isinstance(x, int | float))
    cells: Any = range(len(labels)) if labels else sorted(numbers)
    rest, *found = (read({position: cell}) for cell in (math.inf, *cells))  # type: ignore[arg-type]
    keys = labels.names if labels and by_name else cells
    return {key: x for key, x in zip(keys, found, strict=True) if x != rest and x == x}, rest


def _c_parts(policy: Policy, stem: str) -> dict[str, Any]:
    moves, prefix = _with_recovery(policy.machine()), c_text.prefix(stem)
    if isinstance(policy, Controller):  # which has no use for the last row
        end = moves.offsets[-2]
        moves = Moves(np.minimum(moves.offsets, end), *(part[:end] for part in moves[1:]))
    listed = list(zip(*(part.tolist() for part in moves[1:]), strict=True))
    parts: dict[str, Any] = {
        "name": prefix,
        "NAME": prefix.upper(),
        "identifiers": c_text.identifiers,
        "offsets": moves.offsets.tolist(),
        "moves": ["{{{}, {}, {!r}}}".format(*move) for move in listed],
        "remarks": isinstance(policy, Controller)
        and len(listed) <= _MOST_EXPLAINED
        and [_remark(policy, row, *move) for row, move in zip(moves.row, listed, strict=True)],
    }
    if encoder := policy.encoder:
        bins = encoder.combinations
        parts |= {
            "used": [column for column in encoder.columns if column.name in encoder.used],
            "features": [_feature(feature, encoder, by_name=False) for feature in encoder.features],
            "middles": [
                -1 if isinstance(f, Groups) else (f.size - 1) / 2 for f in encoder.features
            ],
            "bin_type": "int8_t" if bins.max(initial=0) < 128 else "int32_t",
            "order": np.lexsort(bins.T[::-1]).tolist() if encoder.features else [],
        }
    return parts


def _remark(policy: Policy, row: int, symbol: int, target: int, _: float) -> str:
    """One move of `_with_recovery`, in words."""
    actions, start = policy.actions.names, policy.moves.start_row
    if row < start:
        origin = f"node {row // len(actions)}, after {actions[row % len(actions)]}"
    else:
        origin = "start" if row == start else f"after {actions[row - start - 1]} was imposed"
    classes = 1 if row == start else policy.reward_classes
    observation, reward_class = unpack(symbol, classes)
    seen = policy.observations.names[observation] + f", reward class {reward_class}" * (classes > 1)
    return f"{origin}: {'other' if symbol == OTHER else seen} -> node {target}"


def _wrapped(items: Iterable[Any], separator: str = ", ") -> str:
    """Numbers or other short items, as indented lines of about even length."""
    texts = list(map(str, items.ravel().tolist() if isinstance(items, np.ndarray) else items))
    count = max(96 // (max(map(len, texts), default=1) + len(separator)), 1)
    lines = (separator.join(texts[at : at + count]) for at in range(0, len(texts), count))
    return textwrap.indent((separator.strip() + "\n").join(lines), " " * 4)
