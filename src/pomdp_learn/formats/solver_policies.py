"""The policy files of pomdp-solve (.alpha, .pg) and SARSOP (.policy).

They hold indices alone, so each is read and written beside its model.
"""

from pathlib import Path

import numpy as np

from pomdp_learn.core import limits
from pomdp_learn.core.archive import PathLike, open_input, write_text
from pomdp_learn.core.arrays import Array
from pomdp_learn.core.errors import PomdpError
from pomdp_learn.formats.tokens import decoded, in_file, is_index, is_number
from pomdp_learn.formats.xml_tree import parse_xml
from pomdp_learn.models.model import Model

IMPOSSIBLE = -1


def read_alpha(path: PathLike, model: Model) -> tuple[Array, Array]:
    """The vectors [vector, state] and their actions."""
    lines = _lines(path)
    if len(lines) % 2:
        raise PomdpError(
            f"{path}, line {lines[-1][0]}: each action needs a line of values after it"
        )
    entries = [
        (f"line {at}", " ".join(action), values)
        for (at, action), (_, values) in zip(lines[::2], lines[1::2], strict=True)
    ]
    return _vectors(path, entries, model)


def write_alpha(path: PathLike, vectors: Array, actions: Array) -> None:
    write_text(
        path, "".join(f"{a}\n{_spaced(v)}\n\n" for a, v in zip(actions, vectors, strict=True))
    )


def read_sarsop(path: PathLike, model: Model) -> tuple[Array, Array]:
    """The vectors [vector, state] and their actions."""
    with open_input(path, limits.MODEL_FILE_BYTES) as file:
        try:
            root = parse_xml(file.read())
        except PomdpError as error:
            raise in_file(path, error) from None
    elements = [item for item in root.descendants() if item.tag in ("Vector", "SparseVector")]
    if any(element.get("obsValue", "0") != "0" for element in elements):
        raise PomdpError(
            f"{path}: a policy with vectors for each value of a fully observed variable is not "
            "read; convert the model to .pomdp, and solve that"
        )
    limits.check_limit(
        f"values in {path}", len(elements) * len(model.states), 4 * limits.TABLE_ENTRIES
    )
    entries = []
    for number, element in enumerate(elements, 1):
        values = element.text.split() if element.tag == "Vector" else ["0"] * len(model.states)
        for entry in element.children if element.tag == "SparseVector" else ():
            state, *value = entry.text.split() or [""]
            if not is_index(state) or int(state) >= len(values) or len(value) != 1:
                raise PomdpError(
                    f"{path}, vector {number}: an entry does not fit the model's states"
                )
            values[int(state)] = value[0]
        entries.append((f"vector {number}", element.get("action"), values))
    return _vectors(path, entries, model)


def write_sarsop(path: PathLike, vectors: Array, actions: Array) -> None:
    """SARSOP misreads a file without the declaration, or without the space that ends a vector."""
    rows = (
        f'<Vector action="{a}" obsValue="0">{_spaced(v)} </Vector>\n'
        for a, v in zip(actions, vectors, strict=True)
    )
    write_text(
        path,
        '<?xml version="1.0" encoding="ISO-8859-1"?>\n<Policy version="0.1" type="value">\n'
        f'<AlphaVector vectorLength="{vectors.shape[1]}" numObsValue="1" '
        f'numVectors="{len(vectors)}">\n'
        f"{''.join(rows)}</AlphaVector> </Policy>\n",
    )


def read_graph(path: PathLike, model: Model) -> tuple[Array, Array]:
    """Each node's action, and its successors [node, observation], which may be IMPOSSIBLE."""
    lines, observations = _lines(path), len(model.emitted_names)
    for node, (at, words) in enumerate(lines):
        if len(words) != observations + 2:
            cause = (
                f"expected a node, an action and {observations} successors; "
                "is it for another model?"
            )
        elif words[0] != str(node):
            cause = f"expected node {node}"
        elif not is_index(words[1]) or int(words[1]) >= len(model.actions):
            cause = f"the model has no action {words[1][:20]!r}"
        elif not all(
            word in ("-", "X") or (is_index(word) and int(word) < len(lines)) for word in words[2:]
        ):
            cause = (
                "a successor is not a node of this graph, so it has not converged; use its .alpha"
            )
        else:
            continue
        raise PomdpError(f"{path}, line {at}: {cause}")
    if not lines:
        raise PomdpError(f"{path}: the file holds no nodes")
    table = np.array(
        [[int(word) if is_index(word) else IMPOSSIBLE for word in words] for _, words in lines]
    )
    return table[:, 1], table[:, 2:]


def write_graph(path: PathLike, actions: Array, successors: Array) -> None:
    rows = zip(actions, successors, strict=True)
    write_text(
        path,
        "".join(f"{node} {a}  {' '.join(map(str, row))}\n" for node, (a, row) in enumerate(rows)),
    )


def alpha_beside(path: PathLike) -> Path:
    return Path(path).with_suffix(".alpha")


def _lines(path: PathLike) -> list[tuple[int, list[str]]]:
    with open_input(path, limits.MODEL_FILE_BYTES) as file:
        try:
            text = decoded(file.read())
        except PomdpError as error:
            raise in_file(path, error) from None
    return [(at, line.split()) for at, line in enumerate(text.splitlines(), 1) if line.strip()]


def _vectors(
    path: PathLike, entries: list[tuple[str, str, list[str]]], model: Model
) -> tuple[Array, Array]:
    for place, action, values in entries:
        if not is_index(action) or int(action) >= len(model.actions):
            raise PomdpError(f"{path}, {place}: the model has no action {action[:20]!r}")
        if len(values) != len(model.states):
            cause = f"a vector of {len(values)} values, for a model of {len(model.states)} states"
            raise PomdpError(f"{path}, {place}: {cause}")
        if not all(is_number(value) and abs(float(value)) < 1e100 for value in values):
            raise PomdpError(f"{path}, {place}: this vector's values are not all finite numbers")
    if not entries:
        raise PomdpError(f"{path}: the file holds no vectors")
    return np.array([entry[2] for entry in entries], np.float64), np.array(
        [int(entry[1]) for entry in entries], np.int32
    )


def _spaced(vector: Array) -> str:
    return " ".join(map(repr, vector.tolist()))
