"""A factored model's variables and tables, and the flat tables that they multiply out to."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from graphlib import CycleError, TopologicalSorter

import numpy as np
from scipy import sparse

from pomdp_learn.core import limits
from pomdp_learn.core.arrays import Array, spans
from pomdp_learn.core.errors import PomdpError
from pomdp_learn.formats.cell_writes import CellWrites
from pomdp_learn.models.model import ROW_SUM_TOLERANCE

ACTION, STATE, NEXT_STATE, OBSERVATION = "action", "state", "next state", "observation"
_NAME_CHARACTERS = 500_000_000

Indices = dict[str, Array]
"""For some of the four spaces above, the flat index in each of a number of cases."""


@dataclass(frozen=True, eq=False)
class Variable:
    """One digit of a space's flat index, which is the sum of its variables' `value * stride`."""

    name: str
    values: Sequence[str]
    space: str
    stride: int

    @cached_property
    def positions(self) -> dict[str, int]:
        return {value: position for position, value in enumerate(self.values)}

    def value_in(self, indices: Indices) -> Array:
        return indices[self.space] // self.stride % len(self.values)


@dataclass(frozen=True, eq=False)
class Factor:
    """A table [*parents, *children]: P(children | parents), or a reward if it has no children."""

    parents: Sequence[Variable]
    children: Sequence[Variable]
    table: CellWrites
    line: int


def variables_of(space: str, declared: Sequence[tuple[str, Sequence[str]]]) -> list[Variable]:
    """A space's variables, from their names and values. The last one changes fastest."""
    stride, variables = math.prod(len(values) for _, values in declared), []
    for name, values in declared:
        stride //= len(values)
        variables.append(Variable(name, values, space, stride))
    return variables


def joint_names(variables: Sequence[Variable]) -> list[str]:
    """[flat index]: the variables' values, joined by "|"."""
    values = [variable.values for variable in variables]
    mean_length = sum(1 + sum(map(len, names)) / len(names) for names in values)
    characters = math.prod(map(len, values)) * mean_length
    limits.check_limit("characters in names", characters, _NAME_CHARACTERS)
    return list(map("|".join, itertools.product(*values)))


def joint_index(variables: Sequence[Variable], indices: Indices) -> Array:
    """[case]: the flat index in the space of just these variables."""
    index = np.zeros(len(next(iter(indices.values()))), np.int64)
    for variable in variables:
        index = index * len(variable.values) + variable.value_in(indices)
    return index


def multiplied(factors: Sequence[Factor], given: Indices, space: str) -> sparse.coo_array:
    """[case, flat index in `space`]: the product of the factors' P(children | parents).

    Each factor in turn splits every partial outcome into those of its children's values that are
    possible, so the work grows with the product's entries rather than with its shape.
    """
    cases = len(next(iter(given.values())))
    case, outcome, chance = np.arange(cases), np.zeros(cases, np.int64), np.ones(cases)
    for factor in _parents_first(factors):
        indices = {name: index[case] for name, index in given.items()} | {space: outcome}
        table, row = factor.table.matrix(len(factor.children)), joint_index(factor.parents, indices)
        sums = table.sum(axis=1)[row]
        for at in np.flatnonzero(np.abs(sums - 1) > ROW_SUM_TOLERANCE)[:1]:
            raise _bad_sum(factor, indices, at, sums[at])
        lengths = np.diff(table.indptr).astype(np.int64)[row]
        limits.check_limit("table entries", lengths.sum(), limits.TABLE_ENTRIES)
        picked = spans(table.indptr[row], lengths)
        case, outcome, chance = (np.repeat(old, lengths) for old in (case, outcome, chance / sums))
        chance *= table.data[picked]
        column = table.indices[picked].astype(np.int64)
        for child in reversed(factor.children):
            column, value = np.divmod(column, len(child.values))
            outcome += value * child.stride
    outcomes = math.prod(len(child.values) for factor in factors for child in factor.children)
    return sparse.coo_array((chance, (case, outcome)), (cases, outcomes))


def summed(factors: Sequence[Factor], indices: Indices) -> Array:
    """[case]: the sum of the factors' rewards."""
    total = np.zeros(len(indices[ACTION]))
    for factor in factors:
        total += factor.table.at(*(parent.value_in(indices) for parent in factor.parents))
    return total


def _parents_first(factors: Sequence[Factor]) -> list[Factor]:
    factor_of = {child: factor for factor in factors for child in factor.children}
    needs = {f: [factor_of[parent] for parent in f.parents if parent in factor_of] for f in factors}
    try:
        return list(TopologicalSorter(needs).static_order())
    except CycleError as error:
        first = error.args[1][0]
        cause = f"{first.children[0].name} depends on itself, through its parents"
        raise PomdpError(f"line {first.line}: {cause}") from None


def _bad_sum(factor: Factor, indices: Indices, case: int, total: float) -> PomdpError:
    given = ", ".join(f"{p.name} = {p.values[p.value_in(indices)[case]]}" for p in factor.parents)
    probabilities = " ".join(child.name for child in factor.children) + f" | {given}" * bool(given)
    return PomdpError(f"line {factor.line}: P({probabilities}) sums to {total:g}, not 1")
