"""Growing a cloned model: clones are split, and merged again where the evidence allows."""

import numpy as np

from pomdp_learn.core.arrays import Array, spans
from pomdp_learn.inference.clones.counts import NOWHERE, Clones
from pomdp_learn.inference.clones.em import Fitting
from pomdp_learn.inference.counts import STEPS_A_STATE
from pomdp_learn.inference.reshaping import CROSSINGS, NOISE
from pomdp_learn.inference.search import MERGE_LOSS, cheap_merges

Generator = np.random.Generator
_MOST_CLONES = 256
_ROUNDS = 3


def challenged(fitting: Fitting, best: Clones, turn: int, most: int, rng: Generator) -> Clones:
    """The better of a model and one in which its busy states have twins.

    In every other turn the twins form a second copy of the model that seldom crosses to the
    first, so that a cue can be remembered for long.
    """
    crowd = np.bincount(best.shows + 1)[best.shows + 1]
    wanted = (best.occupancy >= 2 * STEPS_A_STATE) & (2 * crowd <= _MOST_CLONES)
    wanted[NOWHERE] = False
    chosen = np.flatnonzero(wanted)
    chosen = chosen[np.argsort(-best.occupancy[chosen], kind="stable")][
        : max(most - best.states, 0)
    ]
    if not len(chosen):
        return best
    rival = _twinned(best, chosen, rng.choice(CROSSINGS) if turn % 2 else None, rng)
    for _ in range(_ROUNDS):
        rival = fitting.refreshed(fitting.improved(rival, rng))
    rival = shrunk(fitting, rival, rng)
    return rival if rival.evidence > best.evidence else best


def _twinned(clones: Clones, chosen: Array, crossing: float | None, rng: Generator) -> Clones:
    """With no `crossing`, the ways into a state are shared between it and its twin at random."""
    copies = np.ones(len(clones.shows), np.int64)
    copies[chosen] = 2
    first, (ins, outs) = np.cumsum(copies) - copies, (copies[clones.source], copies[clones.target])
    origin = np.repeat(np.arange(len(ins)), ins * outs)
    from_twin, to_twin = np.divmod(spans(0 * ins, ins * outs), outs[origin])
    share = rng.random(len(ins))[origin]
    # What a step leaves unchanged, it should leave remembered.
    stays = (ins > 1) & ((clones.source == clones.target) | (crossing is not None))
    crossing = crossing or CROSSINGS[0]
    share = np.where(stays[origin], np.where(from_twin, 1 - crossing, crossing), share)
    share = np.where(outs[origin] > 1, np.where(to_twin, share, 1 - share), 1) / ins[origin]
    noise = NOISE * rng.standard_normal((len(ins), 2))[origin, from_twin] * (ins[origin] > 1)
    transitions = (
        first[clones.source[origin]] + from_twin,
        clones.event[origin],
        first[clones.target[origin]] + to_twin,
    )
    count = clones.count[origin] * share * np.exp(noise)
    return Clones.of(clones.coding, np.repeat(clones.shows, copies), transitions, count)


def shrunk(fitting: Fitting, clones: Clones, rng: Generator) -> Clones:
    """Merge clones, the least useful pairs first, for as long as the evidence rises."""
    best, tolerance = None, MERGE_LOSS
    pairs = fitting.merge_losses(clones, rng)
    while True:
        before = clones.states
        while (groups := cheap_merges(len(clones.shows), *pairs, tolerance)) is not None:
            clones = fitting.improved(clones.merged(groups), rng, 2)
            pairs = fitting.merge_losses(clones, rng)
        if best is None or clones.states < before:
            clones = fitting.scored(clones)
            if best and clones.evidence < best.evidence:
                return best
            best = clones
        tolerance *= MERGE_LOSS
        if not len(pairs[2]) or tolerance > MERGE_LOSS**2 * clones.coding.actions * np.log(
            fitting.data.size
        ):
            return best
