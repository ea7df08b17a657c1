import json
from dataclasses import replace

import numpy as np
import pytest
from support import covers, decisions, first_actions

import pomdp_learn as pl
from pomdp_learn.cli.main import main


def arms(seed, means, rows=2400):
    rng = np.random.default_rng(seed)
    action = rng.integers(len(means), size=rows)
    reward = np.take(means, action) + rng.normal(size=rows)
    return decisions(np.zeros(rows, int), action, reward, probability=np.full(rows, 1 / len(means)))


def test_the_best_of_many_equal_actions_is_not_called_better():
    runs = [pl.fit(arms(seed, [0] * 20, 1000)) for seed in range(8)]
    assert sum(run.verdict == "better" for run in runs) <= 1
    assert sum(covers(run.estimate, 0) for run in runs) >= 7
    assert all(run.held_out.actions_matter for run in runs)  # 50 rows of each rule nothing out


def test_the_luckiest_of_many_equal_actions_is_not_valued_by_its_luck():
    lucks, values = [], []
    for seed in range(6):
        run = pl.fit(log := arms(seed, [0] * 60), pl.Latent(cautious=False))
        lucks.append(log["reward"][log["action"] == run.policy.actor().reset(0)].mean())
        values.append(pl.evaluate(run.policy, log=log).value)
    assert np.mean(values) < np.mean(lucks) - 0.15 and abs(np.mean(values)) < 0.15


def test_a_policy_is_not_flattered_by_the_log_that_it_was_fitted_to():
    log = arms(3, [0] * 60)
    run = pl.fit(log, pl.Latent(cautious=False), out="run")
    pl.write_log(pl.read_log(log), "again.csv")
    again = pl.evaluate(pl.load("run"), log="again.csv")
    assert again.value == pytest.approx(run.value, abs=0.02)
    assert again.verdict == "not shown" and covers(again.estimate, 0)
    more = arms(4, [0] * 60)
    grown = decisions(
        *(np.r_[log[role], more[role]] for role in ("observation", "action", "reward"))
    )
    assert pl.evaluate(run.policy, log=grown).optimism == pytest.approx(again.optimism / 2)
    order = np.argsort(log["action"])
    resorted = {role: column[order] for role, column in log.items()} | {"episode": range(2400)}
    assert pl.evaluate(run.policy, log=resorted).value == pytest.approx(run.value, abs=0.05)


def test_a_policy_from_format_2_knows_its_own_log_by_its_length():
    log = arms(3, [0] * 60)
    policy = pl.fit(log, pl.Latent(cautious=False)).policy
    older = replace(policy, provenance=replace(policy.provenance, mean_reward=None, optimism=0.3))
    told, untold = (pl.evaluate(one, log=log) for one in (older, replace(policy, provenance=None)))
    assert told.value == pytest.approx(untold.value - 0.3)


def test_columns_that_were_kept_by_luck_do_not_flatter_the_policy():
    """Thirty columns are each barely significant, so those that are kept look better than they
    are. The best rule on k of them gains E|their effect| / 2 = effect * sqrt(k / 2 pi)."""
    effect = 0.25
    for seed in range(4):
        rng = np.random.default_rng(seed)
        readings, action = rng.normal(size=(2000, 30)), rng.integers(2, size=2000)
        log = {f"x{at}": column for at, column in enumerate(readings.T)} | {"action": action}
        log["reward"] = (action - 0.5) * effect * readings.sum(axis=1) + rng.normal(size=2000)
        run = pl.fit(log, columns={"observation": "x*"}, one_step=True)
        truth = effect * np.sqrt(len(run.policy.encoder.used) / 2 / np.pi)
        assert run.gain.value < truth + 0.03 and covers(run.gain, truth)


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
        {"observation": seen, "action": action, "reward": 1e9 + (seen == action)},
        continuing=True,
        complete=True,
    )
    assert run.verdict == "better"
    assert "interval 1000000000.9" in str(run.estimate)
