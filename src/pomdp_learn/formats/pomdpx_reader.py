"""Reads SARSOP's factored POMDPX format as a flat model. docs/models.md gives the rules."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from pomdp_learn.core import limits
from pomdp_learn.core.arrays import Array
from pomdp_learn.core.errors import LimitError
from pomdp_learn.data.alphabet import unused_name
from pomdp_learn.formats.factors import (
    ACTION,
    NEXT_STATE,
    OBSERVATION,
    STATE,
    Factor,
    Variable,
    joint_index,
    joint_names,
    multiplied,
    summed,
    variables_of,
)
from pomdp_learn.formats.pomdpx_tables import read_factor, read_number
from pomdp_learn.formats.tokens import is_index
from pomdp_learn.formats.xml_tree import Element, parse_xml
from pomdp_learn.models.model import Model, check_sizes

_SECTIONS = (
    "Description",
    "Discount",
    "Variable",
    "InitialStateBelief",
    "StateTransitionFunction",
    "ObsFunction",
    "RewardFunction",
)
_PREFIXES = {"StateVar": "s", "ActionVar": "a", "ObsVar": "o"}  # of values that are only counted
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}
_VARIABLES = 200


class _Variables(NamedTuple):
    """Each space's variables. `visible` holds those of `next_states` that are fully observed."""

    actions: list[Variable]
    states: list[Variable]
    next_states: list[Variable]
    sensors: list[Variable]
    visible: list[Variable]


def pomdpx_model(content: bytes) -> Model:
    """The model in a POMDPX file's bytes, with no episode ends. An error begins with its line.

    Its observations are the fully observed state variables, followed by the <ObsVar>s.
    """
    root = parse_xml(content)
    if root.tag != "pomdpx":
        raise root.error(f"this XML is no POMDPX model: it begins with <{root.tag[:40]}>")
    root.all(*_SECTIONS)
    variables = _read_variables(root.one("Variable"))
    actions, states, next_states, sensors, visible = variables
    discount = _read_discount(root)
    moving = _conditionals(root, "StateTransitionFunction", next_states, actions + states)
    sensing = _conditionals(root, "ObsFunction", sensors, actions + next_states)
    funcs = root.one("RewardFunction").all("Func")
    limits.check_limit("reward tables", len(funcs), _VARIABLES)
    anything = _by_name(actions + states + next_states + sensors)
    paying = [read_factor(func, anything, None) for func in funcs]

    action, state = np.indices((_size(actions), _size(states))).reshape(2, -1)
    start = _read_start(root, variables)
    transitions = multiplied(moving, {ACTION: action, STATE: state}, NEXT_STATE)
    sensed = multiplied(sensing, {ACTION: action, NEXT_STATE: state}, OBSERVATION)
    shown = joint_index(visible, {NEXT_STATE: np.arange(_size(states))})
    first_names, first_observations = _first_observations(variables, shown, start)
    names = joint_names(visible + sensors) + first_names if visible or sensors else ["nothing"]
    observation = shown[state[sensed.row]] * _size(sensors) + sensed.col

    def rewards(*cells: Array) -> Array:
        # The sensors are an observation's last digits, so their strides hold for it too.
        spaces = ACTION, STATE, NEXT_STATE, OBSERVATION
        return summed(paying, dict(zip(spaces, cells, strict=True)))

    return Model.build(
        states=joint_names(states),
        actions=joint_names(actions),
        observations=names,
        transitions=transitions,
        emissions=sparse.coo_array(
            (sensed.data, (sensed.row, observation)), (len(state), len(names))
        ),
        rewards=rewards,
        discount=discount,
        start=start,
        first_observations=first_observations,
    )


def _first_observations(
    variables: _Variables, shown: Array, start: Array
) -> tuple[list[str], sparse.coo_array | None]:
    """The observations that only the start has, and P(first observation | state).

    The latter is None if the visible variables tell nothing at the start.
    shown: [state], the flat index of its visible variables.
    """
    possible, count = np.unique(shown[start > 0]), _size(variables.visible + variables.sensors)
    if len(possible) == 1:
        return [], None
    added, observation = [], shown
    if variables.sensors:  # which have not been read yet
        names = joint_names(variables.visible)
        unread = unused_name("start", joint_names(variables.sensors))
        added = [f"{names[at]}|{unread}" for at in possible]
        observation = count + np.searchsorted(possible, shown).clip(max=len(possible) - 1)
    cells = np.arange(len(shown)), observation
    return added, sparse.coo_array((np.ones(len(shown)), cells), (len(shown), count + len(added)))


def _read_discount(root: Element) -> float | None:
    if (element := root.optional("Discount")) is None:
        return None
    if not 0 <= (discount := read_number(element, element.text)) <= 1:
        raise element.error("the discount must be from 0 to 1")
    return discount


def _read_start(root: Element, variables: _Variables) -> Array:
    """[state]. Where all is visible, a file need not give it, and it is then uniform."""
    states = variables.states
    if len(variables.visible) == len(states) and not root.optional("InitialStateBelief"):
        return np.full(_size(states), 1 / _size(states))
    factors = _conditionals(root, "InitialStateBelief", states, [])
    return multiplied(factors, {ACTION: np.zeros(1, np.int64)}, STATE).toarray()[0]


def _conditionals(
    root: Element, tag: str, children: list[Variable], given: list[Variable]
) -> list[Factor]:
    """A section's factors, which must between them give each of `children` once."""
    section = root.one(tag) if children else root.optional(tag)
    if section is None:
        return []
    named = _by_name(given + children), _by_name(children)
    factors = [read_factor(element, *named) for element in section.all("CondProb")]
    counts = Counter(child for factor in factors for child in factor.children)
    for child in children:
        if counts[child] != 1:
            raise section.error(f"<{tag}> needs one table for {child.name}, not {counts[child]}")
    return factors


def _read_variables(section: Element) -> _Variables:
    declared = section.all(*_PREFIXES, "RewardVar")
    actions, states, sensors = (
        [element for element in declared if element.tag == tag]
        for tag in ("ActionVar", "StateVar", "ObsVar")
    )
    if not (states and actions):
        raise section.error("<Variable> needs a <StateVar> and an <ActionVar>")
    visible = [element for element in states if _is_visible(element)]
    try:  # before any names are made
        limits.check_limit("variables", len(declared), _VARIABLES)
        check_sizes(
            *(math.prod(map(_count, part)) for part in (states, actions, visible + sensors))
        )
    except LimitError as error:
        raise section.error(error, LimitError) from None
    taken: set[str] = set()

    def space(name: str, elements: list[Element], attribute: str) -> list[Variable]:
        for element in elements:
            if not element.get(attribute) or element.get(attribute) in taken:
                raise element.error(f"<{element.tag}> needs a {attribute} of its own")
            taken.add(element.get(attribute))
        return variables_of(name, [(each.get(attribute), _values(each)) for each in elements])

    next_states = space(NEXT_STATE, states, "vnameCurr")
    return _Variables(
        space(ACTION, actions, "vname"),
        space(STATE, states, "vnamePrev"),
        next_states,
        space(OBSERVATION, sensors, "vname"),
        [each for each, element in zip(next_states, states, strict=True) if _is_visible(element)],
    )


def _is_visible(element: Element) -> bool:
    if (word := element.get("fullyObs", "false")).lower() not in _BOOLEANS:
        raise element.error(f"fullyObs must be true or false, not {word[:20]!r}")
    return _BOOLEANS[word.lower()]


def _count(element: Element) -> int:
    given = element.one("ValueEnum", "NumValues")
    if given.tag == "ValueEnum":
        count = len(given.text.split())
    else:
        count = int(given.text) if is_index(given.text) else 0
    if not count:
        raise given.error(f"<{given.tag}> must give one value or more")
    limits.check_limit("values of a variable", count, limits.STATES)
    return count


def _values(element: Element) -> list[str]:
    if (given := element.optional("ValueEnum")) is None:
        return [f"{_PREFIXES[element.tag]}{value}" for value in range(_count(element))]
    values = given.text.split()
    for value, count in Counter(values).items():
        if count > 1 or value in ("*", "-"):
            raise given.error(f"{value[:40]!r} is listed twice, or is a wildcard")
    return values


def _size(variables: Sequence[Variable]) -> int:
    return math.prod(len(variable.values) for variable in variables)


def _by_name(variables: Sequence[Variable]) -> dict[str, Variable]:
    return {variable.name: variable for variable in variables}
