"""Each node of a controller in words: what it believes, and why it acts as it does."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from pomdp_learn.core.arrays import Array, spans
from pomdp_learn.inference.hidden_model import HiddenModel
from pomdp_learn.inference.naming import LEAST_TRIES
from pomdp_learn.models.dynamics import Dynamics
from pomdp_learn.offpolicy.lacking import SUPPORT
from pomdp_learn.planning.values import values_everywhere
from pomdp_learn.policies.policy import Controller
from pomdp_learn.report.findings import Findings
from pomdp_learn.report.phrases import LEAST_CHANCE, action_names, choice_words
from pomdp_learn.report.states import Shares, likeliest
from pomdp_learn.report.words import counted, number

MOST_NODES = 10
_MOST_PAIRS, _MOST_ENTRIES = 2_000, 600_000
_TIE = 0.002  # of the rewards' range


@dataclass(frozen=True)
class NodeAccount:
    """The policy spends `share` of its steps at the node, in the states that it `believes` in.

    `worth` is what each action would earn from there on, where the model is small enough to say.
    """

    node: int
    action: str
    share: float
    believes: Shares
    worth: dict[str, float]
    reason: str


def node_accounts(
    controller: Controller, model: HiddenModel, joint: sparse.csr_array, findings: Findings
) -> list[NodeAccount]:
    """The busiest nodes, in order of number. `joint[node, state]` shares out the policy's steps."""
    dynamics, shares = model.dynamics(controller.reward_edges), joint.sum(axis=1)
    evidence, names = findings.evidence, action_names(controller.actions)
    if evidence and evidence.horizon:
        dynamics = dynamics._replace(
            discount=min(dynamics.discount, 1 - 1 / (1 + evidence.horizon))
        )
    values = node_values(controller, dynamics)
    tries = evidence.tries if evidence else None
    if tries is not None and tries.shape != controller.choices.shape:
        tries = None
    busiest = np.argsort(-shares, kind="stable")[: min(MOST_NODES, np.count_nonzero(shares))]
    accounts = []
    for node in np.sort(busiest).tolist():
        belief, choices = joint[[node]].toarray()[0] / shares[node], controller.choices[node]
        now, is_tried = belief @ model.rewards, belief @ model.visits >= LEAST_TRIES
        if model.availability:  # only an action that is always open is a fair rival
            is_tried &= belief @ model.availability.shares > 1 - LEAST_CHANCE
        worth = None if values is None else action_worth(dynamics, values, belief)
        if findings.copies_logger:
            reason = "It does as the log did here, since the log supports nothing else."
        elif worth is None:
            reason = f"It expects to earn {number(choices @ now)} in this step."
        else:
            tie, own = _TIE * np.ptp(model.rewards), None if tries is None else tries[node]
            reason = _reason(names, choices, now, np.where(is_tried, worth, np.nan), tie, own)
        if choices.max() < 1 - LEAST_CHANCE and not findings.copies_logger:
            reason = f"It picks among its actions at random. {reason}"
        known = [] if worth is None else np.flatnonzero(is_tried)[:20].tolist()
        accounts.append(
            NodeAccount(
                node,
                choice_words(controller, choices),
                float(shares[node]),
                likeliest(model.states, belief),
                {names[action]: float(worth[action]) for action in known if worth is not None},
                reason,
            )
        )
    return accounts


def node_values(controller: Controller, dynamics: Dynamics) -> Array | None:
    """[node, state]: the discounted value of running on from there, if that is quick to find."""
    nodes, states = controller.nodes, len(dynamics.rewards)
    branches = np.count_nonzero(controller.choices) * (
        1 if controller.moves.weight.min() == 1 else nodes
    )
    entries = branches * len(dynamics.moves.symbol) / len(controller.actions)
    if nodes * states > _MOST_PAIRS or entries > _MOST_ENTRIES:
        return None
    return values_everywhere(controller, dynamics)


def action_worth(dynamics: Dynamics, values: Array, belief: Array) -> Array:
    """[action]: its worth if the node that suits best takes over after the symbol x that follows.

    Q(a) = sum_s b(s) R(s, a) + discount sum_x max_n sum_s,s' b(s) P(x, s' | s, a) values[n, s']
    """
    moves, worth, held = dynamics.moves, belief @ dynamics.rewards, np.flatnonzero(belief)
    for action in range(len(worth)):
        rows = held * len(worth) + action
        lengths = moves.offsets[rows + 1] - moves.offsets[rows]
        move = spans(moves.offsets[rows], lengths)
        symbols, symbol = np.unique(moves.symbol[move], return_inverse=True)
        probabilities = np.repeat(belief[held], lengths) * moves.weight[move]
        ahead = sparse.csr_array(
            (probabilities, (symbol, moves.target[move])), (len(symbols), len(belief))
        )
        worth[action] += dynamics.discount * (ahead @ values.T).max(axis=1).sum()
    return worth


def _reason(
    names: list[str], choices: Array, now: Array, worth: Array, tie: float, tries: Array | None
) -> str:
    """Each array is [action]. `worth` is NaN for one that was hardly tried in these states."""
    action = int(choices.argmax())
    if np.isnan(worth[action]):
        return f"Too little is known of {names[action]} here to compare it with other actions."
    rivals = np.flatnonzero(~np.isnan(worth) & (np.arange(len(worth)) != action))
    if not len(rivals):
        return "No other action was tried enough here to judge it."
    rival = int(rivals[worth[rivals].argmax()])
    lead, own, other = worth[action] - worth[rival], names[action], names[rival]
    if abs(lead) <= tie:
        return f"There is little to choose here between {own} and {other}."
    if lead > 0:
        words = (
            f"Counting what follows, {own} earns {number(lead, 2)} more than the next best, {other}"
        )
        if now[action] < now[rival] - tie:
            words += f", although it earns {number(now[rival] - now[action], 2)} less at once"
        return f"{words}."
    words = f"The model rates {other} higher here, by {number(-lead, 2)}, but"
    if tries is not None and tries[rival] < SUPPORT:
        times = counted(round(tries[rival]), "time")
        return f"{words} the log tried it only {times}, which is too few to judge it."
    return f"{words} no policy built on that was shown to do better."
