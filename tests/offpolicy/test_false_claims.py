"""Logs that invite a false claim, each of another kind."""

import json

import numpy as np
import pytest
from support import covers

import pomdp_learn as pl
from pomdp_learn.cli.main import main

EVERY = {"observation": "*"}


def treated(chosen, chance=None):
    columns = {"action": np.where(chosen, "treat", "wait")}
    if chance is not None:
        columns["probability"] = np.where(chosen, chance, 1 - chance)
    return columns


def share_treated(run, rows):
    return np.mean([run.policy.actor(seed).reset(row) == "treat" for seed, row in enumerate(rows)])


def noted(found, words):
    return any(words in note for note in found.warnings)


def without(log, name):
    return {key: column for key, column in log.items() if key != name}


def hidden_cue(length=5):
    """The operator sees who is sick, and the log does not. Treating everyone gains 0.01 a step."""
    rng = np.random.default_rng(0)
    sick = rng.random(3000) < 0.4
    chosen = rng.random(3000) < (chance := np.where(sick, 0.8, 0.2))
    reward = np.where(sick, -3 + 2 * chosen, 1 - 0.3 * chosen) + rng.normal(0, 0.5, 3000)
    columns = {"episode": np.arange(3000) // length, "x": rng.normal(size=3000)}
    return columns | treated(chosen, chance) | {"reward": reward}


def test_without_probabilities_only_the_users_word_makes_a_gain_better(capsys):
    pl.write_log(pl.read_log(without(hidden_cue(), "probability"), columns=EVERY), "log.csv")
    main(["fit", "log.csv", "--out", "run"])
    first, basis = capsys.readouterr().out.splitlines()[:2]
    assert first.startswith("Promising") and "no probabilities" in basis and "--complete" in basis
    assert "Promising, but not yet shown" in (pl.load_run("run").folder / "report.html").read_text()
    for command in ("fit log.csv", "evaluate run --log log.csv"):
        for flags, verdict in (([], "promising"), (["--complete"], "better")):
            main([*command.split(), *flags, "--json"])
            found = json.loads(capsys.readouterr().out)
            assert found["verdict"] == verdict and found["effect"]["interval"][0] > 0


@pytest.mark.parametrize("header", ["probability", "propensity", "pscore", "action_prob"])
def test_probabilities_show_that_the_operator_knew_more(header):
    log = hidden_cue()
    log[header] = log.pop("probability")
    found = pl.evaluate("wait", log=log, columns=EVERY, discount=1)
    assert found.verdict == "worse" and abs(found.effect.value + 5 * 0.604) < 3 * found.effect.error
    assert noted(found, "that the log does not show") and found.model_based is None


def test_an_operator_who_acts_on_a_logged_column_is_not_said_to_know_more():
    log = hidden_cue()
    log["x"] = log["x"] / 4 + ((log["action"] == "treat") == (log["probability"] == 0.8))
    found = pl.evaluate("treat", log=log, columns=EVERY, discount=1)
    assert not noted(found, "does not show") and found.model_based is not None


def test_a_habit_of_each_store_is_not_taken_for_an_effect():
    """The store sets both the outcome and the habit. Treating costs 0.3 everywhere."""
    rng = np.random.default_rng(0)
    level, store = rng.permutation(np.linspace(-1.5, 1.5, 200)), rng.integers(200, size=5000)
    chosen = rng.random(5000) < 0.5 + 0.27 * level[store]
    log = {"store": [f"S{at}" for at in store]} | treated(chosen)
    log["reward"] = level[store] - 0.3 * chosen + rng.normal(size=5000)
    run = pl.fit(log, columns=EVERY, one_step=True, complete=True)
    assert run.verdict == "better" and covers(run.gain, 0.15)
    assert share_treated(run, [{"store": f"S{at}"} for at in range(200)]) < 0.2


def test_a_severity_that_is_spread_over_forty_columns_is_allowed_for():
    """Their sum drives both the treatment and the outcome. Treating always adds 0.3."""
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(5000, 40))
    severity = rows.sum(axis=1) / 40**0.5
    chosen = rng.random(5000) < (1 / (1 + np.exp(-2 * severity))).clip(0.05, 0.95)
    log = {f"c{at}": column for at, column in enumerate(rows.T)} | treated(chosen)
    log["reward"] = -2 * severity + 0.3 * chosen + rng.normal(0, 0.5, 5000)
    found = pl.evaluate("treat", log=log, columns=EVERY, one_step=True, complete=True)
    assert found.verdict == "better" and covers(found.gain, 0.15)


def test_a_treatment_that_was_commoner_in_a_better_period_is_dropped():
    rng, late = np.random.default_rng(0), np.arange(10_000) >= 5000
    chosen = rng.random(10_000) < (chance := np.where(late, 0.9, 0.1))
    log = {"observation": rng.choice(["u", "v"], 10_000)} | treated(chosen, chance)
    log["reward"] = 1.0 * (rng.random(10_000) < 0.2 + 0.4 * late - 0.1 * chosen)
    run = pl.fit(log, one_step=True)
    assert run.verdict == "better" and share_treated(run, ["u", "v"] * 10) == 0
    assert (run.held_out.best_constant, run.held_out.beats_constant) == ("wait", False)


def decided_weekly():
    """One coin a week decides for all 50 shops, and does nothing. Weeks differ."""
    rng, week = np.random.default_rng(0), np.repeat(np.arange(40), 50)
    log = {"week": week, "shop": np.arange(2000) % 50, "size": rng.normal(size=2000)}
    log |= treated((rng.random(40) < 0.5)[week], 0.5)
    return log | {"reward": rng.normal(size=40)[week] + rng.normal(0, 0.1, 2000)}


@pytest.mark.parametrize("probabilities", [True, False])
@pytest.mark.parametrize("named", [True, False])
def test_a_decision_that_rows_share_counts_once(named, probabilities):
    log = decided_weekly() if probabilities else without(decided_weekly(), "probability")
    columns = {"observation": "size"} | ({"group": "week"} if named else {})
    pl.write_log(read := pl.read_log(log, columns=columns, one_step=True), "again.csv")
    for source in [read, "again.csv"][: 1 + named]:
        found = pl.evaluate("treat", log=source)
        assert found.effect.error == pytest.approx(1 / 40**0.5, rel=0.45)
        assert noted(found, "'week'") != named


def test_a_decision_that_episodes_share_at_each_step_counts_once():
    columns = {"observation": "size", "episode": "shop", "step": "week"}
    found = pl.evaluate("treat", log=decided_weekly(), columns=columns, discount=0)
    assert noted(found, "'week'") and found.verdict == "not shown"


@pytest.mark.parametrize("sizes", [[100] * 8, [220] + [27] * 29], ids=["few", "one large"])
def test_shops_that_share_a_decision_count_once_however_few_or_uneven(sizes):
    rng, shop = np.random.default_rng(0), np.repeat(np.arange(len(sizes)), sizes)
    log = {"observation": ["same"] * len(shop), "shop": shop} | treated(shop % 2 == 0, 0.5)
    log["reward"] = rng.normal(size=len(sizes))[shop] + rng.normal(0, 0.1, len(shop))
    found = pl.evaluate("treat", log=log, one_step=True)
    assert noted(found, "'shop'") and found.effect.error > 0.1


def test_a_stream_is_judged_by_its_groups_where_they_are_longer_than_its_blocks():
    rng, week = np.random.default_rng(0), np.arange(3000) // 500
    chosen = rng.random(3000) < 0.5
    log = {"observation": ["same"] * 3000, "week": week} | treated(chosen, 0.5)
    log["reward"] = (chosen - 0.5) * np.array([4, 4, 4, -4, -4, -3])[week] + rng.normal(size=3000)
    found = pl.evaluate("treat", log=log, columns={"group": "week"}, continuing=True)
    assert found.effect.margin > 1.3


def test_a_decision_that_lasts_a_week_is_noticed_in_a_stream():
    log = decided_weekly()
    found = pl.evaluate("treat", log=log, columns={"observation": "size"}, continuing=True)
    assert noted(found, "'week'") and found.verdict == "not shown"


def test_one_large_group_is_not_more_evidence_than_independent_rows():
    rng = np.random.default_rng(0)
    log = {"observation": ["same"] * 360, "site": np.minimum(np.arange(360), 5)}
    log |= treated(rng.random(360) < 0.5, 0.5) | {"reward": rng.normal(size=360)}
    apart, together = (
        pl.evaluate("treat", log=log, columns=columns, one_step=True).logging_policy.margin
        for columns in ({}, {"group": "site"})
    )
    assert together > apart


def test_a_holdout_keeps_episodes_whole_where_groups_cut_across_them():
    log = doses(200) | {"day": np.arange(2400) % 12}
    run = pl.fit(log, columns={"observation": "x", "group": "day"}, discount=1, holdout=0.4)
    assert run.held_out.logging_policy.value == pytest.approx(1.8, abs=0.4)


def test_a_change_of_policy_is_not_taken_for_knowing_more():
    pl.write_log(pl.simulate("tiger", steps=1000), "random.csv")
    run = pl.learn("tiger", log="random.csv", steps=300)
    assert not noted(run, "does not show")
    assert covers(run.estimate, pl.evaluate(run.policy, "tiger").value)


def test_a_policys_own_log_does_not_flatter_its_effect():
    rng = np.random.default_rng(0)
    log = {"observation": rng.integers(30, size=900).astype(str), "probability": [1 / 3] * 900}
    log |= {"action": rng.integers(3, size=900), "reward": rng.normal(size=900)}
    run = pl.fit(log, "rpr", one_step=True)
    assert pl.evaluate(run.policy, log=log).effect.interval[0] < 0
    assert pl.evaluate(run.policy, log=log, against="random").effect.interval[0] < 0


def test_a_tiny_probability_leaves_the_figures_finite():
    log = hidden_cue()
    log["probability"][:10] = 1e-200
    assert np.isfinite(pl.evaluate("treat", log=log, columns=EVERY).effect.interval).all()


def test_a_column_that_only_restates_the_action_is_no_group():
    rng = np.random.default_rng(0)
    chosen = rng.random(1000) < 0.5
    log = {"observation": ["same"] * 1000, "fee": chosen * rng.integers(1, 40, 1000)}
    log |= treated(chosen, 0.5) | {"reward": chosen + rng.normal(size=1000), "code": 1 * chosen}
    found = pl.evaluate("treat", log=log, one_step=True)
    assert found.verdict == "better" and not noted(found, "one decision")


@pytest.mark.parametrize(("digits", "copies"), [(0, 4), (3, 4), (3, 12)])
@pytest.mark.parametrize("probabilities", [True, False])
def test_rows_that_a_join_repeated_count_once(probabilities, digits, copies):
    rng = np.random.default_rng(0)
    log = {"x": rng.normal(size=600).round(3), "reward": rng.normal(size=600).round(digits)}
    log |= treated(rng.random(600) < 0.5, 0.5 if probabilities else None)
    joined = {name: np.tile(column, copies) for name, column in log.items()}
    once, often = (pl.evaluate("treat", log=x, columns=EVERY, one_step=True) for x in (log, joined))
    assert often.effect.error == pytest.approx(once.effect.error, rel=0.3)
    assert (noted(often, "repeat") or noted(often, "one decision")) and not noted(once, "repeat")


@pytest.mark.parametrize("steps", [150, 600, 3000])
def test_episodes_that_are_alike_by_chance_are_not_taken_for_copies(steps):
    assert not noted(pl.evaluate("random", log=pl.simulate("tiger", steps=steps)), "repeat")


def test_no_gain_is_claimed_where_the_harmed_drop_out():
    """Treating pays 0.5 now but often makes ill for good, and the ill mostly leave at once."""
    rng, rows = np.random.default_rng(0), []
    for episode in range(400):
        ill = False
        for step in range(30):
            chosen = rng.random() < 0.3
            row = {"episode": episode, "x": rng.normal(3 * ill), "terminated": False}
            row |= {"action": "treat" if chosen else "wait", "probability": 0.7 - 0.4 * chosen}
            row["reward"] = 1 + 0.5 * chosen - 3 * ill + rng.normal(0, 0.5)
            ill = ill or rng.random() < (0.06 if chosen else 0.005)
            rows.append(row | {"truncated": (ill and rng.random() < 0.9) or step == 29})
            if rows[-1]["truncated"]:
                break
    found = pl.evaluate("treat", log=rows, columns={"observation": "x"}, discount=0.5)
    assert (found.verdict, found.value) == ("promising", None) and noted(found, "cut short")
    assert not pl.evaluate("random", log=rows, columns={"observation": "x"}).beats_constant


def doses(episodes=500):
    """Each of 12 doses costs 0.2 now, and adds 0.5 to the last reward."""
    rng = np.random.default_rng(0)
    chosen = rng.random((episodes, 12)) < 0.5
    reward = -0.2 * chosen
    reward[:, -1] += 0.5 * chosen.sum(axis=1) + rng.normal(size=episodes)
    columns = {"episode": np.arange(chosen.size) // 12, "x": rng.normal(size=chosen.size)}
    return columns | treated(chosen.ravel(), 0.5) | {"reward": reward.ravel()}


def test_a_payoff_that_comes_only_at_the_end_is_not_given_up():
    run = pl.fit(doses(), columns=EVERY, discount=1)
    assert share_treated(run, [{"x": x} for x in (-1, 0, 1)]) == 1
    assert covers(run.effect, 1.8) and covers(run.estimate, 3.6)
    assert run.gain.value == pytest.approx(run.value - run.held_out.logging_policy.value)
    assert pl.evaluate("wait", log=doses(), columns=EVERY, discount=1).verdict == "worse"


def test_the_first_stage_of_a_trial_gets_the_credit_for_the_second():
    rng = np.random.default_rng(0)
    drugs = rng.choice(["A", "B"], (2000, 2))
    outcome = np.c_[np.zeros(2000), (drugs[:, 0] == "A") + rng.normal(0, 2, 2000)]
    log = {"episode": np.arange(4000) // 2, "observation": ["first", "second"] * 2000}
    log |= {"action": drugs.ravel(), "probability": [0.5] * 4000, "reward": outcome.ravel()}
    run = pl.fit(log, discount=1)
    assert run.verdict == "better" and run.policy.actor().reset("first") == "A"


def test_overdoing_a_good_thing_is_not_better():
    """A service now and then would pay, so a step toward always servicing earns more."""
    rng, age, rows = np.random.default_rng(0), 0, []
    for step in range(6000):
        age, chosen = age * (step % 30 > 0), rng.random() < 0.1
        reward = (-2 if chosen else 1 - 0.25 * age) + rng.normal(0, 0.1)
        row = {
            "episode": step // 30,
            "age": age,
            "reward": reward,
            "probability": 0.9 - 0.8 * chosen,
        }
        rows.append(row | {"action": "service" if chosen else "run"})
        age = 0 if chosen else age + 1
    found = pl.evaluate("service", log=rows, columns=EVERY, discount=1)
    assert found.effect.interval[0] > 0 and found.verdict in ("promising", "worse")
    rule = pl.evaluate({"age > 4": "service", "other": "run"}, log=rows, columns=EVERY, discount=1)
    assert rule.verdict == "better" and rule.beats_constant


@pytest.mark.parametrize("learner", ["latent", "rpr"])
def test_an_agent_never_takes_estimated_probabilities_for_logged_ones(learner):
    rng = np.random.default_rng(0)
    chosen = rng.random(300) < 0.5
    log = {"episode": range(300), "observation": ["same"] * 300} | treated(chosen)
    log["reward"] = chosen + rng.normal(0, 0.5, 300)
    pl.Agent(learner, actions=["treat", "wait"], observations=["same"], log=log).save("agent.npz")
    assert noted(pl.Agent.load("agent.npz").result(), "they were estimated")


def test_an_agent_keeps_its_logs_groups():
    columns = {"observation": "size", "group": "week"}
    log = pl.read_log(without(decided_weekly(), "shop"), columns=columns, one_step=True)
    pl.Agent(actions=["treat", "wait"], observations={"size": "number"}, log=log).save("agent.npz")
    assert pl.Agent.load("agent.npz").result().estimate.error > 0.1
