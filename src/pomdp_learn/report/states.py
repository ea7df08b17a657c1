"""Each hidden state in figures: what it shows, what actions do there, and how long it lasts."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from pomdp_learn.core.arrays import Array
from pomdp_learn.core.text import shortened
from pomdp_learn.data.symbols import NO_EDGES
from pomdp_learn.inference.hidden_model import HiddenModel
from pomdp_learn.inference.naming import LEAST_TRIES, Signs
from pomdp_learn.report.phrases import action_names
from pomdp_learn.report.words import number, percent, rounded

MOST_STATES = 8
STAYS, ENDS = "(stays)", "(ends)"
_MOST_ACTIONS, _MOST_LISTED, _LEAST_LISTED = 6, 3, 0.03

Shares = list[tuple[str, float]]
"""Names, each with its chance, likeliest first."""


@dataclass(frozen=True)
class Effect:
    """What an action does in a state. With too few `tries` to say, `reward` is None."""

    action: str
    tries: int
    reward: float | None
    leads_to: Shares

    @property
    def earns(self) -> str:
        """`reward` is rounded already, to the digits that tell the model's rewards apart."""
        return "" if self.reward is None else number(self.reward, 12)

    @property
    def outcomes(self) -> list[str]:
        special = {STAYS: "stays", ENDS: "the episode ends"}
        return [shares_text([(special.get(to, f'to "{to}"'), p)]) for to, p in self.leads_to]


@dataclass(frozen=True)
class StateAccount:
    """`share` of the time and the steps that it `lasts` are under the actions that were recorded.

    `lasts` is None if it was not seen to be left. `policy_share` and `policy_actions` are under
    the learned policy.
    """

    state: int
    name: str
    share: float
    lasts: float | None
    shows: Shares
    effects: list[Effect]
    effects_left_out: int
    policy_share: float | None
    policy_actions: Shares

    @property
    def timing(self) -> str:
        if self.lasts is None:
            return f"{percent(self.share)} of the time, and hardly ever left"
        stay = "one step" if self.lasts < 1.05 else f"about {number(self.lasts, 2)} steps"
        return f"{percent(self.share)} of the time, for {stay} at a stretch"

    @property
    def shows_more_than_its_name(self) -> bool:
        return bool(self.shows) and shares_text(self.shows) != self.name

    @property
    def untried(self) -> list[str]:
        return [effect.action for effect in self.effects if effect.reward is None]

    @property
    def under_policy(self) -> str | None:
        if self.policy_share is None:
            return None
        if not self.policy_actions:
            return "The policy keeps away from it."
        share, taken = percent(self.policy_share), shares_text(self.policy_actions)
        return f"The policy spends {share} of its time here, and takes {taken}."


def is_visible(model: HiddenModel) -> bool:
    """Whether each state shows one observation, which no other does."""
    shown = model.shown > 1 / 2
    return bool(shown.sum(axis=0).max() == shown.sum(axis=1).max() == 1)


def states_overview(model: HiddenModel, accounts: list[StateAccount]) -> str:
    if (count := model.size) == 1:
        return (
            "No hidden states were found: the system behaves as if it were always in the same one."
        )
    some = f" These are the busiest {len(accounts)}." * (len(accounts) < count)
    if is_visible(model):
        return f"Nothing was found to be hidden: the {count:,} states are just what is seen.{some}"
    return (
        f"The system behaves as if it were always in one of {count:,} states. They are worked out "
        f"from what is seen and earned, and each is named by what marks it out.{some}"
    )


def shares_text(shares: Shares) -> str:
    """Such as `defect (40%), part-ok (60%)`. A certainty needs no figure."""
    return ", ".join(name + f" ({percent(chance)})" * (chance < 0.995) for name, chance in shares)


def likeliest(names: list[str] | tuple[str, ...], probabilities: Array) -> Shares:
    order = np.argsort(-probabilities, kind="stable")[:_MOST_LISTED]
    kept = order[
        probabilities[order] >= max(min(_LEAST_LISTED, probabilities.max(initial=0)), 1e-9)
    ]
    return [(shortened(names[at], 120), float(probabilities[at])) for at in kept]


def state_accounts(model: HiddenModel, uses: Array | None = None) -> list[StateAccount]:
    """The busiest states. `uses[state, action]` shares out the policy's steps."""
    visits, names, actions = model.visits, model.states, action_names(model.task.actions)
    signs, moved = Signs.of(model.shown, model.task), model.dynamics(NO_EDGES).state_transitions()
    shares = visits.sum(axis=1) / visits.sum()
    busy = shares if uses is None else shares + uses.sum(axis=1)
    spread, accounts = float(np.ptp(model.rewards) / 2 + 1e-9 * np.abs(model.rewards).max()), []
    for state in np.argsort(-busy, kind="stable")[:MOST_STATES].tolist():
        after = sparse.csr_array(moved[state * len(actions) : (state + 1) * len(actions)])
        tries = visits[state]
        leavings = tries @ (1 - after[:, [state]].toarray()[:, 0])
        effects = []
        for action in np.sort(np.argsort(-tries, kind="stable")[:_MOST_ACTIONS]).tolist():
            row, is_known = after[[action]], tries[action] >= LEAST_TRIES
            targets = [STAYS if at == state else names[at] for at in row.indices]
            leads_to = likeliest([*targets, ENDS], np.r_[row.data, 1 - row.data.sum()])
            reward = rounded(float(model.rewards[state, action]), spread) if is_known else None
            effects.append(
                Effect(actions[action], round(tries[action]), reward, leads_to * bool(is_known))
            )
        shown = signs.of_state(state)[:_MOST_LISTED]
        own = None if uses is None else float(uses[state].sum())
        accounts.append(
            StateAccount(
                state,
                names[state],
                float(shares[state]),
                float(tries.sum() / leavings) if leavings >= 1 else None,
                [(shortened(sign, 120), chance) for sign, chance in shown if chance >= 0.005],
                effects,
                len(actions) - len(effects),
                own,
                likeliest(actions, uses[state] / own) if own and uses is not None else [],
            )
        )
    return accounts
