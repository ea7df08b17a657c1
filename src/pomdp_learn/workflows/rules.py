"""The forms in which a user may give a way of acting, each made a policy or an `OwnRule`."""

import os
import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.core.discounts import planning_discount
from pomdp_learn.core.errors import PomdpError, PomdpWarning, unknown
from pomdp_learn.data.alphabet import UNKNOWN, Alphabet, name_of, plain
from pomdp_learn.data.columns import ObservationTable, Observed
from pomdp_learn.data.experience import Log
from pomdp_learn.data.rows import as_columns, layout_of
from pomdp_learn.data.symbols import NO_EDGES
from pomdp_learn.formats.conditions import OTHERWISE, quoted
from pomdp_learn.formats.controller_json import Graph
from pomdp_learn.formats.json_parts import Part
from pomdp_learn.formats.policy_json import policy_from
from pomdp_learn.formats.policy_source import SOURCE_SUFFIXES
from pomdp_learn.formats.vocabulary import Vocabulary
from pomdp_learn.policies.encoder import Encoder
from pomdp_learn.policies.features import Groups
from pomdp_learn.policies.policy import Controller, Policy
from pomdp_learn.running.environment import (
    Env,
    Problem,
    discount_of,
    interface_of,
    is_continuing,
    model_of,
    simulator_in,
)
from pomdp_learn.running.oracles import planner_policy
from pomdp_learn.running.own_rules import OwnRule
from pomdp_learn.workflows import files
from pomdp_learn.workflows.run import Run
from pomdp_learn.workflows.saved_run import SavedRun

Rule = Any
"""A policy or its file, an action, a dict from observations to actions, or a function."""

Kind = TypeVar("Kind", bound=Policy)
_FORMS = "a policy, an action, a dict from observations to actions, or a function of the history"


def read_rule(rule: Rule, problem: Problem | None = None) -> Rule:
    """A file or a controller in JSON's form as a policy, and any other `rule` as it is.

    A run stands for its policy, as its folder does.
    """
    if isinstance(rule, Run | SavedRun):
        return rule.policy
    if isinstance(rule, Mapping) and any(isinstance(rule.get(x), dict) for x in ("nodes", "rules")):
        return policy_from(Part(dict(rule)))
    if isinstance(rule, os.PathLike) or (isinstance(rule, str) and _names_policy(rule)):
        needs_problem = Path(rule).suffix.lower() != ".json"
        return files.load(rule, problem if needs_problem else None)
    return rule


def _names_policy(text: str) -> bool:
    """os.path says no where pathlib would raise, as it does for a very long name."""
    if text.lower().endswith((*files.READABLE_SUFFIXES, *SOURCE_SUFFIXES)):
        return True
    return text != "planner" and any(map(os.path.isfile, (text, f"{text}/policy.npz")))


class Stage(NamedTuple):
    """Where rules are to act: in an `env`, or else on a `log`."""

    actions: Alphabet
    observed: Observed
    env: Env | None = None
    log: Log | None = None

    @classmethod
    def of(cls, place: Env | Log) -> "Stage":
        if isinstance(place, Log):
            return cls(place.actions, place.columns or place.observations, log=place)
        return cls(*interface_of(place), env=place)

    def cast(self, rule: Rule) -> Policy | OwnRule:
        """What `read_rule` gave, ready to act here."""
        if isinstance(rule, Policy):
            return self._admitted(rule)
        if callable(rule):
            return OwnRule(rule, self.actions, self.observed)
        if isinstance(rule, Mapping):
            return self._lookup(rule)
        try:
            action = self.actions.find(rule)
        except PomdpError:
            raise PomdpError(f"expected {_FORMS}, not {rule!r:.100}") from None
        if action != UNKNOWN:
            return self._lookup({OTHERWISE: rule})
        if rule == "random":
            return self._lookup(
                {OTHERWISE: dict.fromkeys(self.actions.names, 1 / len(self.actions))}
            )
        if rule == "planner" and self.env:
            discount = planning_discount(discount_of(self.env), is_continuing(self.env))
            return planner_policy(model_of(self.env), discount)
        if isinstance(rule, str) and (os.sep in rule or os.path.isdir(rule)):  # noqa: PTH112
            return files.load(rule)  # which says what is wrong with the path
        raise PomdpError(
            f"{unknown('action', rule, self.actions.names)}. Nor is it a policy's file"
        )

    def _lookup(self, rule: Mapping[Any, Any]) -> Controller:
        """The controller that a file would give for these "rules"."""
        lines: dict[str, Any] = {}
        for key, choice in rule.items():
            if (condition := self._condition(key)) in lines:
                raise PomdpError(f"the rule has two keys for {condition}")
            lines[condition] = self._choice(choice)
        if not lines:
            raise PomdpError(f"expected {_FORMS}, not an empty dict")
        is_whole, choice = OTHERWISE in lines, next(iter(lines.values()))
        graph = Graph.of_rules(Part({OTHERWISE: choice} | lines))
        # A log's columns are not declared, as they would refuse a label that it happens to lack.
        declared = None if self.log or isinstance(self.observed, Alphabet) else self.observed
        words = Vocabulary(graph.conditions(), None, declared, None, NO_EDGES)
        controller = self._admitted(graph.controller(self.actions, words))
        if not is_whole:
            self._check_covered(controller)
        return controller

    def _condition(self, key: Any) -> str:
        if isinstance(key, str) and key == OTHERWISE:
            return key
        if isinstance(self.observed, Alphabet):
            if (index := self.observed.find(key)) != UNKNOWN:
                return quoted(self.observed.names[index])
            return key if isinstance(key, str) else quoted(name_of(plain(key)))
        cells, first = layout_of(plain(key))[1], self.observed[0].labels
        if isinstance(key, str) and (len(self.observed) > 1 or not first or first.find(key) < 0):
            return key
        if len(cells) != len(self.observed):
            names = ", ".join(column.name for column in self.observed[:12])
            raise PomdpError(f"the key {key!r} needs a value for each column: {names}")
        return " and ".join(
            quoted(column.name) + (" is missing" if cell is None else f" == {quoted(str(cell))}")
            for column, cell in zip(self.observed, cells, strict=True)
        )

    def _choice(self, choice: Any) -> Any:
        """An action, or actions with probabilities, by name."""
        if isinstance(choice, Mapping):
            numbers = (x.item() if isinstance(x, np.generic) else x for x in choice.values())
            return dict(zip(map(self._choice, choice), numbers, strict=True))
        return self.actions.names[self.actions.index(choice, "action")]

    def _admitted(self, policy: Kind) -> Kind:
        """A controller that names no observation will do for rows as well as for labels."""
        if isinstance(self.observed, Alphabet) or policy.observations.without_catch_all():
            self._check_labels(policy)
            return policy
        blind = Encoder.blind(self.observed)
        return replace(policy, observations=blind.symbols, encoder=blind)

    def _check_labels(self, policy: Policy) -> None:
        """A label that was written by hand and never occurs here is probably misspelt."""
        columns = as_columns(self.observed)
        named = [(columns[0], policy.observations)] if len(columns) == 1 else []
        if policy.encoder:
            places = policy.recogniser.sources(columns)
            own = {
                c.name: columns[at] for c, at in zip(policy.encoder.columns, places, strict=True)
            }
            named = [
                (own[f.column], f.values) for f in policy.encoder.features if isinstance(f, Groups)
            ]
        for column, labels in named:
            if column.labels and labels.catch_all and (listed := labels.without_catch_all()):
                for at in np.flatnonzero(listed.positions_in(column.labels) == UNKNOWN):
                    fault = unknown(
                        column.name, listed.names[at], filter(None, column.labels.names)
                    )
                    if not column.labels.open_ended:
                        raise fault
                    if self.log:
                        message = f"the rule names what the log never shows: {fault}"
                        warnings.warn(message, PomdpWarning, stacklevel=4)

    def _check_covered(self, controller: Controller) -> None:
        """Refuse a dict with no "other" that leaves out an observation which may need an action."""
        needed, advice = self._needing_action(controller), f'add it, or the key "{OTHERWISE}"'
        if needed is None:
            raise PomdpError(
                f'a dict cannot list all these observations: add the key "{OTHERWISE}"'
            )
        covered = controller.moves.symbol[controller.moves.offsets[-2] :]
        for row in np.flatnonzero(~np.isin(controller.symbols_in(needed), covered))[:1]:
            cells = [
                needed.take(np.array([row])).written(at)[0] for at in range(len(needed.columns))
            ]
            shown = cells[0] if len(cells) == 1 else dict(zip(needed.names, cells, strict=True))
            raise PomdpError(f"the rule has no action for the observation {shown!r:.300}: {advice}")

    def _needing_action(self, controller: Controller) -> ObservationTable | None:
        if self.log:
            return self.log.table.take(np.unique(self.log.steps["observation"]))
        assert self.env
        labels = interface_of(self.env, prefer_labels=True)[1]
        if not isinstance(labels, Alphabet):
            return None
        if not isinstance(self.observed, Alphabet):
            names = [column.name for column in self.observed]
            return ObservationTable.of_tuples(labels, names)
        table = ObservationTable.of_labels(labels)
        return table.take(_met(self.env, controller)) if simulator_in(self.env) else table


def _met(env: Env, controller: Controller) -> Array:
    """A model's observations that can come first, or follow one of a controller's actions."""
    outcomes, taken = model_of(env).outcomes, controller.choices.any(axis=0)
    rows = np.r_[np.resize(taken, len(outcomes.offsets) - 2), True]
    return np.unique(
        outcomes.observation[np.repeat(rows, np.diff(outcomes.offsets)) & ~outcomes.ends]
    )
