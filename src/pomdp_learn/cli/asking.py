"""A person at the terminal, as the oracle."""

import sys

import click

from pomdp_learn.core.errors import PomdpError, unknown
from pomdp_learn.data.alphabet import Alphabet
from pomdp_learn.data.rows import RowReader
from pomdp_learn.report.words import cell_text, printable
from pomdp_learn.running.oracles import History, ShownRows

_RECENT = 8
_COLUMNS = 20


class Person:
    """Shows the recent history, and takes an action's name or its unambiguous beginning."""

    cost = 0.0
    asked = 0

    def __call__(self, history: History) -> object:
        actions = history.actions
        choices = [actions.names[actions.find(action)] for action in history.allowed]
        lines = ["", *["  ..."] * (len(history) > _RECENT)]
        for action, observation, reward in history[-_RECENT:]:
            seen = _in_words(observation, history.observations)
            if reward is None:
                lines.append(f"  began with {seen}")
            else:
                lines.append(
                    f"  did {actions.names[actions.find(action)]}, got {reward:g}, saw {seen}"
                )
        spent = self.asked * self.cost
        lines.append(f"Question {self.asked + 1} costs {self.cost:g}; {spent:g} spent so far.")
        click.echo("\n".join(map(printable, lines)), err=True)
        while True:
            click.echo(printable(f"Action ({', '.join(choices[:30])}): "), err=True, nl=False)
            if not (line := sys.stdin.readline()):
                raise PomdpError("the expert's input has ended")
            typed = line.strip()
            found = [
                name for name in choices if typed and name.casefold().startswith(typed.casefold())
            ]
            if typed in choices or len(found) == 1:
                self.asked += 1
                return actions.value(actions.names.index(typed if typed in choices else found[0]))
            click.echo(printable(str(unknown("action", typed, choices))), err=True)


def _in_words(observation: object, known: Alphabet | ShownRows) -> str:
    if isinstance(known, Alphabet):
        return known.names[known.find(observation)]
    values = RowReader(known.columns).values(observation)
    cells = [
        f"{column.name}={cell_text(value)}"
        for column, value in zip(known.columns, values, strict=True)
    ]
    return ", ".join(cells[:_COLUMNS]) + ", ..." * (len(cells) > _COLUMNS)
