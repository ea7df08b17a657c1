"""A function's copy, and how often the two disagree."""

from dataclasses import dataclass

import numpy as np

from pomdp_learn.core.arrays import Array, grouped
from pomdp_learn.data.alphabet import UNKNOWN
from pomdp_learn.data.columns import ObservationTable
from pomdp_learn.data.experience import Log, episode_starts, joined
from pomdp_learn.data.symbols import pack, reward_classes, symbols_of
from pomdp_learn.evaluation.copying.automaton import Automaton
from pomdp_learn.evaluation.copying.distinctions import Distinctions
from pomdp_learn.evaluation.copying.episodes import LONGEST, Examiner
from pomdp_learn.models.moves import OTHER, build_moves
from pomdp_learn.planning.rollouts import Rollout
from pomdp_learn.policies.policy import Controller
from pomdp_learn.running.own_rules import OwnRule
from pomdp_learn.trust.judge import Judge

_MOST_ASKED = 400_000  # for the distinctions, and as many again for the memory
_CHECKED_STEPS = 5 * LONGEST
_RELUCTANCE = 1e-9  # the chance of a second choice, which a mask can turn into the first


@dataclass(frozen=True, eq=False)
class Copy:
    """A `controller` that acts as a function does.

    `unsettled` is the share of the function's answers, on the histories tried, that rest on finer
    distinctions than the controller makes.
    """

    controller: Controller
    examiner: Examiner
    unsettled: float

    @classmethod
    def of(cls, rule: OwnRule, log: Log, seed: int) -> "Copy":
        examiner, rng = Examiner(rule, log), np.random.default_rng([seed, 4])
        episodes = [*examiner.logged(rng), *(pieced := list(examiner.pieced(rng)))]
        distinctions = Distinctions(examiner)
        unsettled = distinctions.refine(episodes, examiner.asked + _MOST_ASKED)

        encoder, table, edges = distinctions.encoder(), examiner.table, distinctions.reward.cuts
        symbols, classes = encoder.encode(table), len(edges) + 1
        rows = table.cells[np.unique(symbols, return_index=True)[1]]
        shown = examiner.observations(distinctions.examples_of(np.c_[rows, np.zeros(len(rows))]))
        paid = distinctions.reward.values[np.unique(distinctions.reward.example)].tolist() or [0.0]
        examples = [(observation, reward) for observation in shown for reward in paid]
        automaton = Automaton(examiner, examples, examiner.asked + _MOST_ASKED)
        cells = np.concatenate([episode.cells for episode in pieced])
        seen = encoder.encode(ObservationTable(table.columns, cells[:, :-1]))
        met = symbols_of(seen, np.nan_to_num(cells[:, -1], nan=-np.inf), edges)
        ends = np.cumsum([len(episode.actions) for episode in pieced])[:-1]
        automaton.learn([trial.tolist() for trial in np.split(met, ends)])

        # A label log's copy has no encoder: each label has the edges of its symbol.
        of = symbols if log.columns is None else np.arange(len(rows))
        start, successors = automaton.table()
        successors = successors[:, pack(of[:, None], np.arange(classes), classes).ravel()]
        choices, moves = np.zeros((len(successors), len(log.actions))), []
        for node, targets in enumerate(successors):
            order = [automaton.actions[node + 1]]
            order = order if log.masks is None else automaton.preferences(node + 1)
            choices[node, order] = _RELUCTANCE ** np.arange(len(order))
            for action in order:
                moves += _edges(node * len(log.actions) + action, targets)
        moves += _edges(choices.size, start[pack(of, 0, classes)])
        controller = Controller(
            actions=log.actions,
            observations=log.observations if log.columns is None else encoder.symbols,
            encoder=None if log.columns is None else encoder,
            reward_edges=edges,
            moves=build_moves(choices.size, *moves),
            choices=choices / choices.sum(axis=1, keepdims=True),
        )
        return cls(controller, examiner, unsettled)

    def disagreement(self, rollout: Rollout, judge: Judge) -> float:
        """The share of the controller's own steps at which the function would act otherwise.

        `rollout` is of the controller, in the `judge`'s model of the log. Each of its steps is
        shown to the function as a logged one that is like it.
        """
        examiner, log, coded = self.examiner, self.examiner.log, judge.steps
        edges = np.union1d(self.controller.reward_edges, judge.contexts.edges)
        steps = joined(rollout.steps[:_CHECKED_STEPS])
        steps["action"] = np.maximum(judge.task.actions.positions_in(log.actions), 0)[
            steps["action"]
        ]
        led_by = np.where(steps["time"] > 0, np.roll(steps["action"], 1), UNKNOWN)
        rewards = np.where(steps["time"] > 0, np.roll(steps["reward"], 1), np.nan)
        wanted = steps["observation"], reward_classes(edges, rewards), led_by
        logged = coded["observation"], reward_classes(edges, examiner.rewards), examiner.led_by
        like = _similar(wanted, logged, np.random.default_rng([judge.task.seed, 5]))

        cells = examiner.cells(like)
        cells[:, -1] = np.nan_to_num(cells[:, -1], nan=float(np.median(log.steps["reward"])))
        steps["observation"], steps["mask"] = (log.steps[x][like] for x in ("observation", "mask"))
        steps["next_observation"] = np.roll(steps["observation"], -1)
        steps["reward"] = np.roll(cells[:, -1], -1)
        chances = self.controller.chances_along(self.controller.coded(steps, log.seen), log.masks)
        moments, wrong = examiner.moments(led_by.tolist(), cells), np.zeros(len(steps))
        starts = episode_starts(steps).tolist()
        for start, end in zip(starts, [*starts[1:], len(steps)], strict=True):
            history = moments[start:end]
            for at in range(start, end):
                mask = None if log.masks is None else log.masks[steps["mask"][at]]
                action = examiner.answer(history, at - start + 1, mask)
                wrong[at] = action == UNKNOWN or chances[at, action] < 1 / 2
        weights = rollout.weights[: len(steps)] + 1e-300
        return max(float(weights @ wrong / weights.sum()), self.unsettled)


def _edges(row: int, targets: Array) -> list[tuple[int, Array | int, Array | int, float]]:
    """The moves of one row, with the commonest target as its OTHER."""
    usual = int(np.bincount(targets).argmax())
    listed = np.flatnonzero(targets != usual)
    return [(row, listed, targets[listed], 1.0), (row, OTHER, usual, 1.0)]


def _similar(
    wanted: tuple[Array, ...], logged: tuple[Array, ...], rng: np.random.Generator
) -> Array:
    """[step]: a random logged step that matches on as many of the first few fields as any does."""
    count, keys = len(logged[0]), np.zeros(len(logged[0]) + len(wanted[0]), np.int64)
    like = rng.integers(count, size=len(wanted[0]))
    for field in map(np.concatenate, zip(logged, wanted, strict=True)):
        keys = grouped(keys, field)[0]
        order = np.argsort(keys[:count], kind="stable")
        low, high = (np.searchsorted(keys[order], keys[count:], side) for side in ("left", "right"))
        found = low < high
        like[found] = order[rng.integers(low[found], high[found])]
    return like
