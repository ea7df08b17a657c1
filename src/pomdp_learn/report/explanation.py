"""A run in plain words: its verdict, its hidden states, and why its policy acts as it does."""

from dataclasses import asdict, dataclass
from functools import cached_property
from textwrap import fill
from typing import Any

from pomdp_learn.core.display import Displayed
from pomdp_learn.core.estimate import summary_of
from pomdp_learn.core.text import shortened
from pomdp_learn.inference.hidden_model import HiddenModel
from pomdp_learn.policies.policy import Controller, Policy
from pomdp_learn.report.findings import Findings
from pomdp_learn.report.headline import Headline, headline, unit_of, with_range
from pomdp_learn.report.lookup import Lookup, lookup_of
from pomdp_learn.report.nodes import NodeAccount, node_accounts
from pomdp_learn.report.states import (
    StateAccount,
    is_visible,
    shares_text,
    state_accounts,
    states_overview,
)
from pomdp_learn.report.text import column_sentences, describe
from pomdp_learn.report.usage import Usage, shares_symbols
from pomdp_learn.report.words import counted, figures_of, number, percent, printable

_WIDTH = 100
_MOST_NOTES, _LONGEST_NOTE = 20, 600
_OTHER_SYMBOLS = (
    "the policy is one that was tested earlier in the run, and the hidden states were found with "
    "the columns sorted otherwise, so they do not give its reasons"
)


@dataclass(frozen=True, eq=False, repr=False)
class Explanation(Displayed):
    """What `explain` returns. Print it for the text, or call `summary` for the same as JSON.

    `states` and `nodes` give an account of the busiest few. `gaps` says what cannot be explained.
    """

    findings: Findings
    policy: Policy
    model: HiddenModel | None
    gaps: tuple[str, ...] = ()

    @cached_property
    def headline(self) -> Headline:
        return headline(self.findings, self.policy)

    @cached_property
    def lookup(self) -> Lookup | None:
        return lookup_of(self.policy)

    @property
    def is_followed(self) -> bool:
        """Whether the policy can be followed along the steps, and in the model if there is one."""
        return self.model is None or shares_symbols(self.policy, self.model)

    @cached_property
    def usage(self) -> Usage | None:
        if self.model is None or not self.is_followed:
            return None
        evidence = self.findings.evidence
        return Usage.of(self.policy, self.model, evidence.horizon if evidence else None)

    @cached_property
    def states(self) -> list[StateAccount]:
        if self.model is None:
            return []
        return state_accounts(self.model, self.usage.actions if self.usage else None)

    @cached_property
    def nodes(self) -> list[NodeAccount]:
        if self.model is None or self.usage is None or self.usage.beliefs is None:
            return []
        if self.lookup and is_visible(self.model):  # there is nothing to believe
            return []
        assert isinstance(self.policy, Controller)
        return node_accounts(self.policy, self.model, self.usage.beliefs, self.findings)

    @property
    def how_it_works(self) -> str:
        if self.lookup:
            return "The policy needs no memory: what it has just seen decides what it does."
        if self.policy.nodes is None:
            return (
                "The policy keeps the odds of each hidden state, updates them after every step, "
                "and takes the action that is best at those odds."
            )
        return (
            f"The policy is a flowchart of {counted(self.policy.nodes, 'node')}, and "
            "remembers only which one it is at. It takes that node's action, and what it sees "
            "next picks the next node."
        )

    @property
    def nodes_overview(self) -> str:
        total = self.policy.nodes or 0
        some = f" These are the busiest {len(self.nodes)} of {total:,}." * (len(self.nodes) < total)
        return f"What the policy believes at each point, and its reason there.{some}"

    def node_title(self, account: NodeAccount) -> str:
        return (
            f"When it takes {account.action}"
            if self.lookup
            else f"Node {account.node}: {account.action}"
        )

    @property
    def memory(self) -> str:
        """How much remembering adds, in a sentence."""
        own, without = self.findings.estimate, self.findings.memoryless
        if self.lookup:
            return "Memory adds nothing to this policy, which uses none."
        if own is None or without is None:
            return "This run cannot say how much memory adds."
        rival = f"the best policy found without it is worth {with_range(without)}"
        if own.value <= without.value:
            return f"Memory is not shown to add anything: {rival}, against {figures_of(own)[0]}."
        lead = f"{number(own.value - without.value)} {unit_of(self.policy)}"
        if own.interval[0] <= without.interval[1]:
            return f"Memory may add about {lead}, but the ranges overlap: {rival}."
        return f"Memory adds about {lead}: {rival}."

    @property
    def columns(self) -> list[str]:
        """Which columns matter, in sentences."""
        return column_sentences(self.policy)

    @property
    def notes(self) -> list[str]:
        """What to beware of."""
        lacking = [f"the log has too little of: {what}" for what in self.findings.lacking[:3]]
        notes = [*lacking, *self.findings.warnings, *self.gaps]
        notes += [] if self.is_followed else [_OTHER_SYMBOLS]
        return [shortened(f"{n[:1].upper()}{n[1:]}.", _LONGEST_NOTE) for n in notes[:_MOST_NOTES]]

    def summary(self) -> dict[str, Any]:
        """Everything, as JSON can carry it."""
        findings, encoder = self.findings, self.policy.encoder
        evidence, own, without = findings.evidence, findings.estimate, findings.memoryless
        return {
            "headline": self.headline.title,
            "verdict": findings.verdict,
            "gain": summary_of(findings.gain),
            "estimate": summary_of(own),
            "memoryless": summary_of(without),
            "memory_adds": 0.0 if self.lookup else own and without and own.value - without.value,
            "columns": encoder and {"used": encoder.used, "ignored": encoder.ignored},
            "policy": describe(self.policy),
            "hidden_states": self.model and self.model.size,
            "states": list(map(asdict, self.states)),
            "nodes": list(map(asdict, self.nodes)),
            "departures": list(map(asdict, evidence.departures)) if evidence else [],
            "reward_check": evidence and evidence.reward_check and asdict(evidence.reward_check),
            "notes": self.notes,
        }

    def __str__(self) -> str:
        parts = [_wrapped(f"{self.headline.title}.", *self.headline.sentences)]
        parts += ["THE POLICY\n" + _wrapped(self.how_it_works), describe(self.policy)]
        parts.append(_wrapped(self.memory, *self.columns))
        if self.model:
            parts.append(states_text(self.model, self.states))
        if self.nodes:
            parts.append("WHY IT ACTS AS IT DOES\n" + _wrapped(self.nodes_overview))
        for node in self.nodes:
            title = _wrapped(f"{self.node_title(node)} ({percent(node.share)} of its steps)")
            quoted = [(f'"{name}"', chance) for name, chance in node.believes]
            believes = f"It believes the state is {shares_text(quoted)}."
            parts.append(f"{title}\n{_wrapped(believes, node.reason, indent='    ')}")
        if self.notes:
            parts.append("NOTES\n" + _wrapped(*self.notes))
        return "\n\n".join(parts)

    __repr__ = __str__


def states_text(model: HiddenModel, accounts: list[StateAccount]) -> str:
    parts = ["THE HIDDEN STATES\n" + _wrapped(states_overview(model, accounts))]
    for state in accounts:
        lines = [f"It shows: {shares_text(state.shows)}."] * state.shows_more_than_its_name
        lines += [
            f"{effect.action}: earns {effect.earns}; {', '.join(effect.outcomes)}"
            for effect in state.effects
            if effect.reward is not None
        ]
        lines += [f"hardly tried here: {', '.join(state.untried)}"] * bool(state.untried)
        if state.effects_left_out:
            lines.append(f"and {counted(state.effects_left_out, 'more action')}")
        title = _wrapped(f'"{state.name}": {state.timing}')
        parts.append(f"{title}\n{_wrapped(*lines, state.under_policy, indent='    ')}")
    return "\n\n".join(parts)


def _wrapped(*paragraphs: str | None, indent: str = "") -> str:
    options = {"initial_indent": indent, "subsequent_indent": indent + indent[:2]}
    return "\n".join(
        fill(printable(text), _WIDTH, break_on_hyphens=False, **options)  # type: ignore[arg-type]
        for text in paragraphs
        if text
    )
