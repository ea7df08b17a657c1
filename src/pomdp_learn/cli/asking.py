"""A person at the terminal, as the oracle."""

import sys

import click

from pomdp_learn.core.errors import PomdpError, unknown
from pomdp_learn.report.words import printable
from pomdp_learn.running.oracles import History

_RECENT = 8


class Person:
    """Shows the recent history, and takes an action's name or its unambiguous beginning."""

    cost = 0.0
    asked = 0

    def __call__(self, history: History) -> object:
        actions, observations = history.actions, history.observations
        lines = ["", *["  ..."] * (len(history) > _RECENT)]
        for action, observation, reward in history[-_RECENT:]:
            seen = observations.names[observations.find(observation)]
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
            click.echo(printable(f"Action ({', '.join(actions.names[:30])}): "), err=True, nl=False)
            if not (line := sys.stdin.readline()):
                raise PomdpError("the expert's input has ended")
            typed = line.strip()
            found = [
                name
                for name in actions.names
                if typed and name.casefold().startswith(typed.casefold())
            ]
            if typed in actions.names or len(found) == 1:
                self.asked += 1
                return actions.value(
                    actions.names.index(typed if typed in actions.names else found[0])
                )
            click.echo(printable(str(unknown("action", typed, actions.names))), err=True)
