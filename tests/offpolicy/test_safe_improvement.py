"""From a log: never worse than the logger where the log cannot say, and every gain where it can."""

import functools
from dataclasses import replace

import numpy as np
import pytest
from support import covers, decisions, first_actions, visible_model

import pomdp_learn as pl
from pomdp_learn.learners.cloning.clone import BehaviourClone
from pomdp_learn.offpolicy.improvement import USUAL
from pomdp_learn.policies.task import Task


@functools.cache
def best(name):
    return pl.solve(name, time=None, rounds=8, threads=1).policy


@functools.cache
def heeded_alarms():
    """The operator vents whenever it is hot, which costs 4, and otherwise earns 1."""
    hot = np.random.default_rng(1).random(1500) < 0.15
    return {
        "episode": np.arange(1500) // 25,
        "observation": np.where(hot, "hot", "cool"),
        "action": np.where(hot, "vent", "work"),
        "reward": np.where(hot, -4, 1),
    }


@pytest.mark.parametrize("probabilities", [True, False])
def test_an_action_tried_in_one_situation_does_not_count_for_another(probabilities):
    rng = np.random.default_rng(5)
    site = rng.integers(3, size=4500)
    action = rng.integers(np.where(site == 2, 3, 2))
    paid = rng.random(4500) < np.array([0.3, 0.5, 0.95])[action]
    more = {"probability": np.where(site == 2, 1 / 3, 1 / 2)} if probabilities else {}
    run = pl.fit(decisions(site, action, paid, **more), complete=not probabilities)
    assert first_actions(run.policy, range(3)) == [1, 1, 2]
    assert run.verdict == "better"
    assert run.gain.value == pytest.approx(0.65 - (0.8 + 1.75 / 3) / 3, abs=0.03)
    assert {"2 (0 steps) after 0", "2 (0 steps) after 1"} <= set(run.held_out.lacking)


@pytest.mark.parametrize("learner", ["latent", "rpr", "dual-rpr"])
def test_a_rule_that_the_logger_never_broke_is_kept(learner):
    run = pl.fit(heeded_alarms(), learner)
    actor = run.policy.actor()
    assert [
        actor.reset("cool"),
        actor.step("hot", 1),
        actor.step("hot", -4),
        actor.step("cool", -4),
    ] == ["work", "vent", "vent", "work"]
    assert run.verdict == "not shown"


def test_the_same_holds_for_a_log_given_to_an_agent():
    agent = pl.Agent(actions=["work", "vent"], observations=["cool", "hot"], log=heeded_alarms())
    agent.start("hot")
    assert agent.act() == "vent"
    for policy in (agent.policy, agent.result().policy):
        assert first_actions(policy, ["cool", "hot"]) == ["work", "vent"]


def test_an_agent_saved_during_a_long_trial_opens():
    log = dict(heeded_alarms(), episode=np.arange(1500) // 750)
    pl.Agent(actions=["work", "vent"], observations=["cool", "hot"], log=log).save("agent.npz")
    assert first_actions(pl.Agent.load("agent.npz").policy, ["hot"]) == ["vent"]


def test_a_policy_that_breaks_that_rule_gets_no_value_and_is_told_why():
    ignoring = dict(heeded_alarms(), action=["work"] * 1500)
    found = pl.evaluate(pl.fit(ignoring).policy, log=heeded_alarms())
    assert (found.value, found.gain, found.verdict) == (None, None, "not shown")
    assert found.lacking[0] == "work (0 steps) after hot"


@pytest.mark.parametrize(("explore", "least"), [(0, 17), (0.15, 16)])
def test_a_good_operator_is_not_undone(explore, least):
    log = pl.simulate("maintenance", best("maintenance"), steps=5000, explore=explore, seed=7)
    run = pl.fit(log)
    truth = pl.evaluate(run.policy, "maintenance").value
    assert truth > least
    assert covers(run.estimate, truth)
    assert pl.learn("maintenance", log=log, steps=30).value > least


def test_a_policy_does_not_settle_where_the_log_only_passed_through():
    """Running costs rise with age for ever, but ages past 8 show as 8, and are seldom reached."""
    rng, ages = np.random.default_rng(0), [0]
    renews = rng.random(3000)
    for chance in renews[:-1]:
        ages.append(0 if chance < 0.5 * (ages[-1] > 3) else ages[-1] + 1)
    renewed = np.diff(ages, append=1) <= 0
    log = {
        "observation": np.minimum(ages, 8),
        "action": np.where(renewed, "renew", "keep"),
        "cost": 0.1 * np.array(ages) + 9 * renewed,
    }
    actor = pl.fit(log, continuing=True).policy.actor()
    assert "renew" in [actor.reset(0)] + [
        actor.step(min(age, 8), -0.1 * age) for age in range(1, 40)
    ]


def test_a_logger_that_counts_is_copied_exactly_and_small():
    log = pl.simulate("tiger", best("tiger"), steps=3000)
    copy = BehaviourClone.of(log.steps, Task(log.actions, log.observations)).controller
    assert pl.evaluate(copy, "tiger").value == pytest.approx(3.77, abs=0.02)
    assert copy.nodes < 15


def test_a_logger_that_looks_three_steps_back_is_copied_from_a_short_log():
    def echoes(seed):
        seen = np.random.default_rng(seed).integers(2, size=500)
        table = {"observation": seen[3:], "action": seen[:-3], "reward": 0 * seen[3:]}
        return pl.read_log(table, continuing=True)

    log, later = echoes(0), echoes(1).steps
    copy = BehaviourClone.of(
        log.steps, Task(log.actions, log.observations, continuing=True)
    ).controller
    assert copy.probabilities_along(later)[np.arange(len(later)), later["action"]].mean() > 0.98


def test_a_noisy_logger_is_beaten_by_its_usual_actions():
    log = pl.simulate("t-maze-3", best("t-maze-3"), steps=1500, explore=0.3)
    usual = BehaviourClone.of(log.steps, Task(log.actions, log.observations)).policies[USUAL]
    assert pl.evaluate(usual, "t-maze-3").value == pytest.approx(4 * 0.95**3)


def test_a_cost_is_minimised():
    model = visible_model([[[1]]] * 2, [[3], [5]], ends=True)
    steps = pl.simulate(model, steps=300).steps
    run = pl.fit(
        {"observation": steps["observation"], "action": steps["action"], "cost": steps["reward"]},
        one_step=True,
        complete=True,
    )
    assert (first_actions(run.policy, [0]), run.verdict) == ([0], "better")
    assert run.value == pytest.approx(-3, abs=0.01)
    assert any("minus a cost" in note for note in run.warnings)


def test_an_alarm_that_the_logger_heeds_is_not_ignored_for_ever():
    """The log has one failure, as its operator seldom lets a shaking pump run on."""

    def operator(history):
        seen = history[-1].observation
        return "service" if (seen["vibration"] or 0) > 2.8 and seen["shift"] != "night" else "run"

    log = pl.simulate("pump", operator, steps=4000, explore=0.15)
    run = pl.fit(log)
    assert run.policy.probabilities_along(run.policy.coded(log.steps, log.seen))[:, 1].mean() > 0.02

    shifted = replace(log.table, cells=log.table.cells + [100, 0, 0, 0, 0])
    found = pl.evaluate(run.policy, log=replace(log, observed=shifted))
    assert found.verdict != "better" and "far outside" in found.warnings[-1]
    # There the alarm never stops, so the policy is worth about what always servicing is.
    assert found.value == pytest.approx(pl.evaluate("service", log=log).value, rel=0.05)
