import json
import os
import random
import stat
import warnings
from pathlib import Path

import pytest
from support import drive, same_policy

import pomdp_learn as pl
from pomdp_learn.core import limits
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
    agent = pl.Agent(pl.Latent(max_states=2), actions=range(200), observations=range(700))
    agent.start(0)
    with pytest.warns(pl.PomdpWarning, match="raise max_states.*stopped learning"):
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


def quick_agent():
    return tiger_agent(pl.RPR(regions=2, iterations=2), query_cost=1)


def requests_for(episodes):
    """Episodes of three steps, one of them advised. `quick_agent` refits after every fourth."""
    rng, requests = random.Random(0), []
    for _ in range(episodes):
        requests += [{"op": "start", "observation": 2}, {"op": "advise", "action": 1}]
        for last in (False, False, True):
            outcome = {"observation": rng.randrange(2), "reward": rng.random(), "terminated": last}
            requests.append({"op": "observe", **outcome})
    return list(map(json.dumps, requests))


def served_in(folder):
    served = live.LiveAgent(quick_agent(), folder)
    served.snapshot()
    return served


def steps_of(agent):
    session = agent.state.session
    return session.learner.steps.tolist() + session.runner.pending.tolist()


def spoil_refits(monkeypatch, agent, error):
    """Each refit fails, but only after it has changed the learner."""
    kind = type(agent.state.session.learner)
    update = kind.update

    def spoiled(self, steps, seen):
        update(self, steps, seen)
        raise error

    monkeypatch.setattr(kind, "update", spoiled)


def test_a_failed_refit_keeps_the_step_and_is_tried_again(monkeypatch):
    agent, env = quick_agent(), pl.make("tiger")
    with monkeypatch.context() as patch, pytest.warns(pl.PomdpWarning, match="failed.*Memory"):
        spoil_refits(patch, agent, MemoryError())
        taken = drive(agent, env, 30, seed=0)
    assert len(agent.state.session.learner.steps) == 0
    taken += drive(agent, env, 30)
    assert len(agent.state.session.learner.steps) > 30
    assert agent.steps == len(steps_of(agent)) == 60
    learned = agent.state.session.learner.steps["action"].tolist()
    assert learned == taken[: len(learned)]


@pytest.mark.parametrize("error", [KeyboardInterrupt(), RuntimeError()])
def test_an_observe_that_raises_in_a_refit_changes_nothing(error, monkeypatch):
    agent, twin = quick_agent(), quick_agent()
    for each in (agent, twin):
        for episode in range(4):
            each.start(2)
            each.act()
            if episode < 3:
                each.observe(0, episode, terminated=True)
    with monkeypatch.context() as patch, warnings.catch_warnings():
        warnings.simplefilter("error")
        spoil_refits(patch, agent, error)
        with pytest.raises((KeyboardInterrupt, pl.PomdpWarning)):
            agent.observe(1, 9, terminated=True)
    for each in (agent, twin):
        each.observe(0, 5, terminated=True)
    assert steps_of(agent) == steps_of(twin)
    assert same_policy(agent.policy, twin.policy)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("discount", "length"), [(0.99999, None), (1, None), (1, 1), (1, 120)])
def test_an_agent_at_a_discount_near_1_takes_episodes_of_any_length(discount, length):
    agent, env = tiger_agent(discount=discount), pl.make("tiger", continuing=True)
    agent.start(env.reset(seed=0)[0])
    for step in range(1, 131):
        ended = length is not None and step % length == 0
        agent.observe(*env.step(agent.act())[:2], terminated=ended)
        if ended:
            agent.start(env.reset()[0])
    assert json.loads(json.dumps(agent.result().summary(), allow_nan=False))["steps"] == 130


def test_a_request_that_cannot_be_journalled_changes_nothing(monkeypatch):
    def no_space(_):
        raise OSError(28, "No space left on device")

    restart = json.dumps({"op": "start", "observation": 0, "restart": True})
    with RunFolder("whole") as whole, RunFolder("full") as full:
        twin, served = served_in(whole), served_in(full)
        for line in requests_for(9):
            with monkeypatch.context() as patch:
                patch.setattr("os.fsync", no_space)
                for failing in (line, restart):
                    assert "No space" in served.answer(failing)["error"]
            assert served.answer(line) == twin.answer(line)
        assert Path("full/journal.jsonl").read_text() == Path("whole/journal.jsonl").read_text()
        assert steps_of(served.agent) == steps_of(twin.agent)


def test_an_agent_with_no_room_for_a_snapshot_serves_and_restarts_with_every_step(monkeypatch):
    def no_space(*_, **__):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(live, "_LEAST_BETWEEN_SNAPSHOTS", 20)
    lines = requests_for(40)
    with RunFolder("run") as folder, pytest.warns(pl.PomdpWarning, match="journal keeps every"):
        served = served_in(folder)
        monkeypatch.setattr("numpy.savez", no_space)
        assert all(served.answer(line)["ok"] for line in lines)
        again = live.LiveAgent.resumed(folder)
        again.try_snapshot()
        assert steps_of(again.agent) == steps_of(served.agent)
        assert again.answer(lines[0])["ok"]
        assert live.LiveAgent.resumed(folder).agent.steps == 120


def test_an_agent_larger_than_the_limit_on_unpacking_saves_and_loads(monkeypatch):
    monkeypatch.setattr(limits, "EXPANSION_BYTES", 0)
    agent = quick_agent()
    drive(agent, pl.make("tiger"), 30, seed=0)
    agent.save("agent.npz")
    assert steps_of(pl.Agent.load("agent.npz")) == steps_of(agent)


def test_a_replay_keeps_the_actions_that_were_really_taken(monkeypatch):
    with RunFolder("run") as folder:
        served = served_in(folder)
        with monkeypatch.context() as patch, pytest.warns(pl.PomdpWarning):
            spoil_refits(patch, served.agent, MemoryError())
            for line in requests_for(12):
                served.answer(line)
        assert steps_of(live.LiveAgent.resumed(folder).agent) == steps_of(served.agent)


def test_a_version_1_journal_that_spans_a_refit_is_replayed_with_a_warning():
    with RunFolder("run") as folder:
        served_in(folder)
        entries = ([count, json.loads(line)] for count, line in enumerate(requests_for(5), 1))
        Path("run/journal.jsonl").write_text("".join(f"{json.dumps(entry)}\n" for entry in entries))
        with pytest.warns(pl.PomdpWarning, match="did not journal its actions"):
            assert live.LiveAgent.resumed(folder).agent.steps == 15


def test_the_folder_is_synced_before_the_journal_is_cut(monkeypatch):
    def note(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            sizes.append([Path("run", name).stat().st_size for name in names])

    names, sizes = ("live.npz", "journal.jsonl"), []
    with RunFolder("run") as folder:
        served = served_in(folder)
        for line in requests_for(1):
            served.answer(line)
        journal = Path("run/journal.jsonl").stat().st_size
        monkeypatch.setattr("os.fsync", note)
        served.snapshot()
    assert sizes == [[Path("run/live.npz").stat().st_size, journal]]
    assert not Path("run/journal.jsonl").read_bytes()
