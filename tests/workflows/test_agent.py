import json
from pathlib import Path

import pytest
from support import drive, same_policy

import pomdp_learn as pl
from pomdp_learn.workflows import live
from pomdp_learn.workflows.folder import RunFolder


def tiger_agent(learner=None, **options):
    return pl.Agent(learner, actions=[0, 1, 2], observations=[0, 1, 2], **options)


def test_an_agent_makes_the_same_run_as_learn():
    agent = tiger_agent(seed=2)
    drive(agent, pl.make("tiger"), 500, seed=2)
    assert same_policy(agent.result().policy, pl.learn("tiger", steps=500, seed=2).policy)


def test_calls_out_of_order_or_with_bad_values_change_nothing():
    agent = tiger_agent()
    for call, message in [
        (agent.act, "call start"),
        (lambda: agent.start(5), "unknown observation"),
        (lambda: agent.start(2), None),
        (lambda: agent.start(2), "under way"),
        (lambda: agent.observe(0, 1), "call act"),
        (agent.act, None),
        (agent.act, "call observe"),
        (lambda: agent.advise(0), "no expert"),
        (lambda: agent.observe(0, float("inf")), "finite"),
        (lambda: agent.observe(0, 1, "no"), "true or false"),
        (lambda: agent.observe(0, 1), None),
        (lambda: agent.start(2, restart=True), None),
    ]:
        if message is None:
            call()
        else:
            with pytest.raises(pl.PomdpError, match=message):
                call()
    assert agent.steps == 1


def test_an_agent_past_a_limit_goes_on_acting():
    agent = pl.Agent(pl.Latent(max_states=2), actions=[0, 1], observations=range(700))
    agent.start(0)
    with pytest.warns(pl.PomdpWarning, match="too many symbols.*stopped learning"):
        for seen in range(700):
            agent.observe(seen, agent.act())
    assert agent.steps == 700


def test_only_answers_given_are_counted():
    agent = tiger_agent(pl.RPR(rate=1), query_cost=1, query_budget=1)
    agent.start(2)
    wanted = []
    for answers in (False, True, False):
        agent.act()
        wanted.append(agent.wants_expert)
        if answers:
            assert agent.advise(0) == 0
        agent.observe(0, -1)
    assert wanted == [True, True, False]
    assert agent.result().queries == 1


def test_live_keeps_every_acknowledged_step_and_ignores_a_torn_one(monkeypatch):
    monkeypatch.setattr(live, "_LEAST_BETWEEN_SNAPSHOTS", 70)
    requests = [{"op": "start", "observation": 2}] + [
        {"op": "observe", "observation": i % 2, "reward": i % 3} for i in range(260)
    ]
    lines = list(map(json.dumps, requests))
    with RunFolder("whole") as folder:
        expected = list(map(live.LiveAgent(tiger_agent(), folder).answer, lines))
    with RunFolder("broken") as folder:
        served = live.LiveAgent(tiger_agent(), folder)
        served.snapshot()
        replies = list(map(served.answer, lines[:130]))
    with Path("broken/journal.jsonl").open("a") as journal:
        journal.write('[131, {"op": "obs')
    with RunFolder("broken") as folder:
        served = live.LiveAgent.resumed(folder)
        assert served.answer('{"op": "status"}') == replies[-1]
        for bad in (
            "{",
            "[]",
            b"\xff",
            '{"op": "observe"}',
            '{"op": "observe", "observation": {}, "reward": 0}',
            '{"op": "observe", "observation": 0, "reward": NaN}',
            '{"op": []}',
        ):
            assert not served.answer(bad)["ok"]
        assert replies + list(map(served.answer, lines[130:])) == expected
