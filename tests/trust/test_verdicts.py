import json

import numpy as np
import pytest
from support import covers, decisions, first_actions

import pomdp_learn as pl
from pomdp_learn.cli.main import main
from pomdp_learn.core.estimate import Estimate
from pomdp_learn.trust.corrections import Discrepancy, corrected


def arms(seed, means, rows=2400):
    rng = np.random.default_rng(seed)
    action = rng.integers(len(means), size=rows)
    return decisions(np.zeros(rows, int), action, np.take(means, action) + rng.normal(size=rows))


def test_the_best_of_many_equal_actions_is_not_called_better():
    runs = [pl.fit(arms(seed, [0] * 20, 1000)) for seed in range(8)]
    assert sum(run.verdict == "better" for run in runs) <= 1
    assert sum(covers(run.estimate, 0) for run in runs) >= 7
    assert sum(not run.held_out.actions_matter for run in runs) >= 6


def test_a_policy_is_not_flattered_by_the_log_that_it_was_fitted_to():
    log = arms(3, [0] * 60)
    run = pl.fit(log, pl.Latent(cautious=False), out="run")
    own_mean = log["reward"][log["action"] == run.policy.actor().reset(0)].mean()
    pl.write_log(pl.read_log(log), "again.csv")
    again = pl.evaluate(pl.load("run"), log="again.csv")
    assert again.value == pytest.approx(run.value, abs=0.02)
    assert again.value < own_mean - 0.15
    more = arms(4, [0] * 60)
    grown = decisions(
        *(np.r_[log[role], more[role]] for role in ("observation", "action", "reward"))
    )
    assert pl.evaluate(run.policy, log=grown).optimism == pytest.approx(again.optimism / 2)
    assert pl.evaluate(run.policy, log=more).optimism == 0
    order = np.argsort(log["action"])
    resorted = decisions(*(log[role][order] for role in ("observation", "action", "reward")))
    assert pl.evaluate(run.policy, log=resorted).optimism == again.optimism


def test_columns_that_were_kept_by_luck_do_not_flatter_the_policy():
    """Thirty columns are each barely significant, so those that are kept look better than they
    are. The best rule on k of them gains E|their effect| / 2 = effect * sqrt(k / 2 pi)."""
    effect, errors = 0.25, []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        readings, action = rng.normal(size=(2000, 30)), rng.integers(2, size=2000)
        log = {f"x{at}": column for at, column in enumerate(readings.T)} | {"action": action}
        log["reward"] = (action - 0.5) * effect * readings.sum(axis=1) + rng.normal(size=2000)
        run = pl.fit(log, columns={"observation": "x*"}, one_step=True)
        kept = len(run.policy.encoder.used)
        errors.append(run.gain.value - effect * np.sqrt(kept / 2 / np.pi))
    assert abs(np.mean(errors)) < 0.03, errors


def test_a_bad_policy_is_called_worse():
    found = pl.evaluate(pl.fit(arms(0, [1, 0])).policy, log=arms(1, [0, 1]))
    assert found.verdict == "worse"
    assert found.gain.value == pytest.approx(-0.5, abs=0.08)


def test_the_gain_is_known_better_than_the_value():
    """Most of the noise is where the policy does as the logger did."""
    rng = np.random.default_rng(0)
    who = rng.integers(2, size=3000)
    action = who * rng.integers(2, size=3000)
    run = pl.fit(decisions(who, action, np.where(who, action, rng.normal(0, 5, 3000))))
    assert covers(run.gain, who.mean() - action.mean())
    assert run.gain.margin < run.estimate.margin / 2


def test_the_commands_print_the_verdict_first(capsys):
    for name, means in (("real", [0, 1]), ("none", [0, 0])):
        pl.write_log(pl.read_log(arms(0, means)), f"{name}.csv")
    for command, first, also in (
        ("fit real.csv --out run", "Better than the logging policy: the gain is 0.", ""),
        ("fit none.csv", "Not shown to be better", "Actions seem not to matter"),
        ("evaluate run --log real.csv", "Better than the logging policy", ""),
        ("learn tiger --steps 600", "Better than acting at random", ""),
        ("learn tiger --steps 20", "Not ready to use", ""),
    ):
        main(command.split())
        printed = capsys.readouterr().out
        assert printed.startswith(first)
        assert also in printed
    for command in ("fit real.csv --json", "evaluate run --log real.csv --json"):
        main(command.split())
        found = json.loads(capsys.readouterr().out)
        assert found["verdict"] == "better"
        assert found["gain"]["interval"] == pytest.approx([0.5, 0.5], abs=0.1)


@pytest.mark.parametrize(
    ("gap", "value", "low", "high"),
    [(-1, 10, 9, 11), (-1.9, 10, 8.3, 11), (-30, -19.9, -21.6, -17.9)],
)
def test_a_measurement_moves_an_estimate_as_far_as_it_is_clear(gap, value, low, high):
    found = corrected(Estimate(10, (9, 11), ""), [Discrepancy(gap, 1)])
    assert (found.value, *found.interval) == pytest.approx((value, low, high), abs=0.06)


def test_a_tiny_sure_gap_does_not_hide_a_large_one():
    found = corrected(Estimate(10, (9.9, 10.1), ""), [Discrepancy(0.01, 1e-6), Discrepancy(-4, 1)])
    assert found.value == pytest.approx(7)
    assert found.interval[0] < 6


def test_one_wild_measurement_cannot_raise_a_value_that_another_pins_down():
    found = corrected(Estimate(0, (-1, 1), ""), [Discrepancy(-0.4, 0.6), Discrepancy(12, 3)])
    assert found.value == pytest.approx(0.8)
    assert found.interval[0] == -1 and found.interval[1] > 12


def test_logged_probabilities_overrule_a_model_that_the_logger_has_misled():
    """The logger mostly takes action 1 when a hidden coin is lucky, so it looks the better."""
    rng = np.random.default_rng(0)
    lucky = rng.random(6000) < 0.5
    action = rng.random(6000) < np.where(lucky, 0.9, 0.1)
    log = decisions(
        np.zeros(6000, int),
        1 * action,
        lucky - 0.2 * action,
        probability=np.where(action == lucky, 0.9, 0.1),
    )
    always_1 = pl.fit(arms(0, [0, 1])).policy
    assert first_actions(always_1, [0]) == [1]
    found = pl.evaluate(always_1, log=log)
    assert found.model_based.value == pytest.approx(0.7, abs=0.03)
    assert covers(found.estimate, 0.3)
    assert found.verdict != "better"
    assert pl.fit(log).verdict != "better" or first_actions(pl.fit(log).policy, [0]) == [0]


def test_a_gain_is_found_and_valued_under_noisy_rewards():
    rng = np.random.default_rng(0)
    seen, action = rng.integers(2, size=(2, 1200))
    log = {
        "observation": seen,
        "action": action,
        "reward": (seen == action) + rng.normal(size=1200),
    }
    run = pl.fit(log, continuing=True)
    assert first_actions(run.policy, [0, 1]) == [0, 1]
    assert covers(run.gain, 0.5)
    assert run.held_out.actions_matter


@pytest.mark.parametrize("reward", [3, -1, 0.1])
def test_rounding_gives_no_verdict(reward):
    seen, action = np.random.default_rng(0).integers(2, size=(2, 400))
    log = {
        "episode": np.arange(400) // 10,
        "observation": seen,
        "action": action,
        "reward": [reward] * 400,
    }
    assert pl.fit(log).verdict == "not shown"


def test_a_large_offset_changes_neither_the_verdict_nor_what_can_be_read():
    seen, action = np.random.default_rng(0).integers(2, size=(2, 600))
    run = pl.fit(
        {"observation": seen, "action": action, "reward": 1e9 + (seen == action)}, continuing=True
    )
    assert run.verdict == "better"
    assert "interval 1000000000.9" in str(run.estimate)
