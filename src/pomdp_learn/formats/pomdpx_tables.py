"""Reads one <CondProb> or <Func> of a POMDPX file."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from pomdp_learn.core import limits
from pomdp_learn.core.arrays import Array
from pomdp_learn.core.errors import LimitError, unknown
from pomdp_learn.formats.cell_writes import ANY, CellWrites
from pomdp_learn.formats.factors import Factor, Variable
from pomdp_learn.formats.tokens import is_index, is_number
from pomdp_learn.formats.xml_tree import Element

_EVERY, _EACH = "*", "-"  # one number for every value of a variable, or a number for each


def read_factor(
    element: Element, parents: Mapping[str, Variable], children: Mapping[str, Variable] | None
) -> Factor:
    """The table of a <CondProb>, or with no `children` of a <Func>.

    parents, children: the variables that its <Parent> and its <Var> may name.
    """
    element.all("Var", "Parent", "Parameter")
    given, defined = element.optional("Parent"), element.one("Var")
    conditions = _named(given, parents) if given and given.text != "null" else []
    outcomes = [] if children is None else _named(defined, children)
    axes = [*conditions, *outcomes]
    if not (conditions if children is None else outcomes):
        raise element.error(f"<{'Parent' if children is None else 'Var'}> must name a variable")
    if len(set(axes)) < len(axes):
        raise element.error("a variable is named twice in <Parent> and <Var>")
    parameter = element.one("Parameter")
    if (kind := parameter.get("type", "TBL")) != "TBL":
        raise parameter.error(f'type="{kind[:20]}" is not read: give a table, with type="TBL"')
    place = element
    try:
        if outcomes:
            rows = math.prod(len(variable.values) for variable in conditions)
            limits.check_limit("rows in a table", rows, limits.TABLE_ENTRIES)
        table = CellWrites(tuple(len(variable.values) for variable in axes))
        for place in parameter.all("Entry"):
            _write_entry(place, table, axes, len(conditions))
    except LimitError as error:
        raise place.error(error, LimitError) from None
    return Factor(conditions, outcomes, table, element.line)


def read_number(element: Element, word: str) -> float:
    if not is_number(word) or abs(float(word)) > 1e100:
        raise element.error(f"expected a finite number in <{element.tag}>, found {word[:40]!r}")
    return float(word)


def _named(element: Element, allowed: Mapping[str, Variable]) -> list[Variable]:
    # A lone name may have a space in it.
    names = [element.text] if element.text in allowed else element.text.split()
    for name in names:
        if name not in allowed:
            choices = ", ".join(allowed) or "no variable"
            raise element.error(f"<{element.tag}> may name {choices} here, but not {name[:40]!r}")
    return [allowed[name] for name in names]


def _write_entry(entry: Element, table: CellWrites, axes: Sequence[Variable], parents: int) -> None:
    entry.all("Instance", "ProbTable", "ValueTable")
    instance, numbers = entry.one("Instance"), entry.one("ProbTable", "ValueTable")
    words, is_chance = instance.text.split(), parents < len(axes)
    if len(words) != len(axes):
        names = " ".join(variable.name for variable in axes)
        raise instance.error(f"<Instance> needs a value for each of {names}, but has {len(words)}")
    index = [_position(instance, word, axis) for word, axis in zip(words, axes, strict=True)]
    listed = [axis for axis, word in enumerate(words) if word == _EACH]
    shape = [table.shape[axis] for axis in listed]
    if is_chance and numbers.text == "uniform":
        sizes = table.shape[parents:]
        free = [size for size, at in zip(sizes, index[parents:], strict=True) if at == ANY]
        table.write(index, 1 / math.prod(free or sizes))
    elif is_chance and numbers.text == "identity":
        size = math.prod(table.shape[axis] for axis in listed if axis >= parents)
        if not listed or size * size != math.prod(shape):
            raise numbers.error("'identity' needs a '-' in a parent and in <Var>, of equal sizes")
        _write_listed(table, index, listed, np.arange(size) * (size + 1), np.ones(size))
    else:
        values = [read_number(numbers, word) for word in numbers.text.split()]
        if len(values) != (needed := math.prod(shape)):
            raise numbers.error(f"<{numbers.tag}> needs {needed} numbers here, not {len(values)}")
        if is_chance and min(values) < 0:
            raise numbers.error("a probability cannot be negative")
        if listed:
            dense = np.array(values)
            _write_listed(table, index, listed, np.flatnonzero(dense), dense[dense != 0])
        else:
            table.write(index, values[0])


def _write_listed(
    table: CellWrites, index: list[int], listed: list[int], cells: Array, values: Array
) -> None:
    """Write `values` at these flat `cells` of the `listed` axes, and zero at their other cells."""
    positions = np.unravel_index(cells, [table.shape[axis] for axis in listed])
    table.write_block(index, dict(zip(listed, positions, strict=True)), values)


def _position(instance: Element, word: str, variable: Variable) -> int:
    if word in (_EVERY, _EACH):
        return ANY
    if word in variable.positions:
        return variable.positions[word]
    if is_index(word) and int(word) < len(variable.values):
        return int(word)
    raise instance.error(unknown(f"value of {variable.name}", word[:40], variable.values))
