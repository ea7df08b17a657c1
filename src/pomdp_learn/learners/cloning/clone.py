"""A controller that acts as the behaviour policy did, and a guard on what else it tried."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.special import gammaln, xlogy

from pomdp_learn.core.arrays import Array, grouped
from pomdp_learn.core.limits import TABLE_ENTRIES, check_limit
from pomdp_learn.data.contexts import ROOT, Contexts
from pomdp_learn.data.symbols import NO_EDGES, choose_edges
from pomdp_learn.learners.cloning.imitation import Imitation, by_hidden_states
from pomdp_learn.offpolicy.improvement import CLONE, USUAL
from pomdp_learn.offpolicy.lacking import SUPPORT
from pomdp_learn.policies.context_controllers import Arcs, controller_of
from pomdp_learn.policies.policy import Controller, Policy
from pomdp_learn.policies.task import Task

_FITTING_ROUNDS = 20
_LONGEST = 64  # tokens, which is half as many steps
_STRENGTHS = 10.0 ** np.arange(-3, 10)


@dataclass(frozen=True, eq=False)
class BehaviourClone:
    """The behaviour policy, as `choices[context, action]`. `counts` holds the steps behind them.

    Its contexts are the observations, and those longer histories after which it acted otherwise.
    They are what was observed, so two situations that it told apart are never taken for one.
    Where a longer memory explains its actions better, it has an `imitation` too.
    """

    task: Task
    contexts: Contexts
    counts: Array
    choices: Array
    arcs: Arcs
    evidence: float
    imitation: Imitation | None = None

    @classmethod
    def of(cls, steps: Array, task: Task, sees_rewards: bool = True) -> "BehaviourClone":
        """It acts on rewards only if that explains the logged actions better."""
        options = [NO_EDGES, choose_edges(steps["reward"])][: 1 + sees_rewards]
        fits = [_fitted(steps, task, edges) for edges in options]
        best = max(fits, key=lambda fit: fit.evidence - SUPPORT * (len(fit.contexts.edges) > 0))
        if task.masks is not None:
            best = replace(best, choices=_before_masks(best, steps, task.masks))
        fitted = best._probabilities(steps)
        if np.allclose(fitted, 1) or np.allclose(fitted, steps["probability"], rtol=1 / SUPPORT):
            return best
        # Without the actions, the same steps fill contexts of many more observations.
        edges, rivals = best.contexts.edges, []
        if (blind := _fitted(steps, task, edges, with_actions=False)).has_memory:
            rivals.append(blind._as_imitation())
        rivals += filter(None, [by_hidden_states(steps, task, edges)])
        imitation = max(rivals, key=lambda rival: rival.evidence, default=None)
        is_better = imitation and imitation.evidence > best.evidence
        return replace(best, imitation=imitation) if is_better else best

    @cached_property
    def controller(self) -> Controller:
        """The clone as a policy."""
        if self.imitation:
            return self.imitation.controller
        return controller_of(self.contexts, self.choices, self.arcs, self.task)

    @property
    def has_memory(self) -> bool:
        return bool(self.imitation or self.contexts.length[-1] > 1)

    @property
    def policies(self) -> dict[str, Policy]:
        """The clone, and one that always takes its usual action, as candidates to choose among."""
        usual = self.imitation.usual if self.imitation else self._usual()
        return {USUAL: usual, CLONE: self.controller}

    def _usual(self) -> Controller:
        usual = 1.0 * (self.choices.argmax(axis=1)[:, None] == np.arange(self.choices.shape[1]))
        return controller_of(self.contexts, usual, self.arcs, self.task)

    def _as_imitation(self) -> Imitation:
        return Imitation(self.controller, self._usual(), self.evidence)

    @cached_property
    def permitted(self) -> Array:
        """[context, action]: those that are supported, or that were the usual ones there."""
        probabilities = self.choices * ((self.counts > 0) | ~self.counts.any(axis=1, keepdims=True))
        return (self.counts >= SUPPORT) | (
            2 * probabilities >= probabilities.max(axis=1, keepdims=True)
        )

    @cached_property
    def guard(self) -> Controller:
        """A controller that chooses evenly among the permitted actions, unless it is too large."""
        check_limit(
            "moves of a guard", len(self.contexts) * len(self.arcs.actions), TABLE_ENTRIES // 4
        )
        return controller_of(self.contexts, _shares(1.0 * self.permitted), self.arcs, self.task)

    def _probabilities(self, steps: Array) -> Array:
        """[step]: the chance of the action taken, by its context."""
        masks, at = self.task.masks, self.contexts.locate(steps)
        if masks is None:
            return self.choices[at, steps["action"]]
        allowed = _shares((self.choices[at] + 1e-12) * masks[steps["mask"]])
        return allowed[np.arange(len(steps)), steps["action"]]


def least_count(steps: Array, arcs: Arcs, wanted: int) -> int:
    """`wanted`, or more where that keeps the table of the contexts' successors within bounds."""
    return max(wanted, SUPPORT * len(steps) * len(arcs.actions) // TABLE_ENTRIES)


def _fitted(steps: Array, task: Task, edges: Array, with_actions: bool = True) -> BehaviourClone:
    actions, arcs = len(task.actions), Arcs.of(steps, len(task.actions), edges)
    every = Contexts.of(
        steps, least_count(steps, arcs, SUPPORT // 4), _LONGEST, edges, with_actions
    )
    totals = every.totals(every.action_counts(steps, actions))
    # A context is distinct if its own probabilities explain its actions so much better than those
    # of its longest distinct suffix that chance would not, among all the contexts of its length.
    source, evidence = np.zeros(len(every), np.int64), 0.0
    for level in every.levels():
        inherited = source[every.suffix[level]]
        gain = _log_marginal(totals[level], np.full(actions, 1 / actions), 1.0)
        gain -= xlogy(totals[level], _shares(totals[inherited])).sum(axis=1)
        source[level] = np.where(gain > np.log(SUPPORT * len(level)), level, inherited)
    if _log_marginal(totals[:1], np.full(actions, 1 / actions), 1.0) < -len(steps) * np.log(
        actions
    ):
        totals[ROOT] = 1
    is_distinct = source == np.arange(len(every))
    contexts, old = every.only(is_distinct | (every.length == 1))
    counts = contexts.action_counts(steps, actions)

    # Each distinct context, and each observation, pools the steps that no longer one explains.
    owner = np.arange(len(contexts))
    for level in list(contexts.levels())[1:]:
        owner[level] = np.where(is_distinct[old[level]], level, owner[contexts.suffix[level]])
    pooled = np.zeros_like(counts)
    np.add.at(pooled, owner, counts)
    choices = np.tile(_shares(totals[ROOT]), (len(contexts), 1))
    for level in contexts.levels():
        # Shrink toward the suffix, as strongly as the evidence at this length supports.
        own, prior = pooled[level], _shares(totals[every.suffix[old[level]]])
        fits = [_log_marginal(own, prior, strength).sum() for strength in _STRENGTHS]
        best = len(fits) - 1 if fits[-1] > max(fits) - 2 else int(np.argmax(fits))
        shrunk = _shares(own + _STRENGTHS[best] * prior) if best < len(fits) - 1 else prior
        shrunk = _shares(np.where((own == 0) & (shrunk < _STRENGTHS[0]), 0, shrunk))
        is_owner = (owner[level] == level)[:, None]
        choices[level] = np.where(is_owner, shrunk, choices[contexts.suffix[level]])
        evidence += fits[best]
    return BehaviourClone(task, contexts, counts, choices, arcs, evidence - len(contexts))


def _before_masks(clone: BehaviourClone, steps: Array, masks: Array) -> Array:
    """[context, action]: the probabilities that give the clone's own, once each step's mask has cut
    them down. They come from iterative proportional fitting, once for contexts that are alike."""
    shared, kind = np.unique(clone.choices, axis=0, return_inverse=True)
    at, probabilities = kind.ravel()[clone.contexts.locate(steps)], shared
    which, first = grouped(at, steps["mask"])
    at, allowed, sizes = at[first], masks[steps["mask"][first]], np.bincount(which)
    totals = sparse.csr_array((sizes, (at, np.arange(len(at)))), (len(probabilities), len(at)))
    wanted = shared * (totals @ allowed > 0)
    wanted *= totals.sum(axis=1)[:, None] / (wanted.sum(axis=1, keepdims=True) + 1e-300)
    for _ in range(_FITTING_ROUNDS):
        expected = totals @ _shares((probabilities[at] + 1e-12) * allowed)
        probabilities = _shares(probabilities * (wanted + 1e-9) / (expected + 1e-9))
    return probabilities[kind.ravel()]


def _shares(counts: Array) -> Array:
    return counts / counts.sum(axis=-1, keepdims=True)


def _log_marginal(counts: Array, mean: Array, strength: float) -> Array:
    """[row]: the log chance of a row's sequence of actions, under Dirichlet(strength * mean)."""
    prior = strength * mean + 1e-12
    rising = (gammaln(prior + counts) - gammaln(prior)).sum(axis=1)
    return rising - gammaln(strength + counts.sum(axis=1)) + gammaln(strength)
