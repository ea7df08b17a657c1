"""What `learn` and `fit` print."""

from pathlib import Path
from typing import Any

import click

from pomdp_learn.cli.printing import (
    log_evaluation_facts,
    print_facts,
    print_json,
    print_lines,
    print_table,
    warn,
)

_LINES_PRINTED, _CHARACTERS_PRINTED = 45, 2500
_DETAILS_PRINTED = {
    "hidden_states": "hidden states",
    "value_lost_by_controller": "value lost to keep it small",
    "levelled_off_at": "levelled off at step",
    "horizon": "horizon",
    "homing_time": "homing time K_H",
    "optimistic_value": "optimistic value",
    "explore_probability": "chance an episode explores",
}


def print_run(run: Any, folder: Path, as_json: bool) -> None:
    from pomdp_learn.report.text import column_sentences, describe
    from pomdp_learn.report.verdict import log_verdict, run_verdict

    summary, copies = run.summary(), run.details.get("copies_logger", False)
    if not as_json:
        print_lines(
            log_verdict(run.held_out, copies)
            if run.held_out
            else run_verdict(run.estimate, run.random)
        )
    for message in run.warnings:
        warn(message)
    if as_json:
        print_json(summary | {"folder": str(folder)})
        return
    online = run.lifetime_reward is not None
    if phases := run.details.get("phases"):
        print_table(phases)
        click.echo()
    elif (
        len(text := describe(run.policy)) < _CHARACTERS_PRINTED
        and text.count("\n") < _LINES_PRINTED
    ):
        click.echo(text + "\n")
    if columns := column_sentences(run.policy):
        print_lines(columns)
    values = [
        ("value", run.true_value),
        ("estimate from experience" if run.true_value else "value", run.estimate or "unknown"),
    ]
    print_facts(
        [
            *(log_evaluation_facts(run.held_out) if run.held_out else values),
            ("best without memory", run.memoryless),
            ("policy", repr(run.policy).strip("<>")),
            *((words, run.details.get(name)) for name, words in _DETAILS_PRINTED.items()),
            ("steps", run.steps),
            ("episodes", run.episodes if not (online and run.policy.continuing) else None),
            ("queries", run.queries or None),
            ("lifetime reward a step", run.lifetime_reward),
            ("saved in", str(folder)),
            ("report", run.report and str(run.report)),
        ]
    )
