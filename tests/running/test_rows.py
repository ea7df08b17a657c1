"""Observations as rows of columns, wherever a policy runs."""

import json
from dataclasses import replace

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces, wrappers
from row_support import Pump, Sign, lookup
from support import drive, same_policy

import pomdp_learn as pl
from pomdp_learn.data.alphabet import Alphabet
from pomdp_learn.data.columns import Column, ObservationTable
from pomdp_learn.evaluation.description import describe_problem
from pomdp_learn.policies.encoder import Encoder
from pomdp_learn.running.growing import GrowingSeen
from pomdp_learn.running.spaces import observed_in
from pomdp_learn.workflows.folder import RunFolder
from pomdp_learn.workflows.live import LiveAgent

NAMES = ["temperature", "serial", "left", "right", "switch"]
BOX = spaces.Box(-np.inf, np.inf, (2,))


@pytest.fixture(scope="module")
def policy():
    return pl.learn(Pump(), Sign(), steps=100).policy


@pytest.fixture(autouse=True)
def no_plots(monkeypatch):
    monkeypatch.setattr("pomdp_learn.workflows.folder.RunFolder.finish", lambda *_: None)


def earned(policy, env):
    return pl.evaluate(policy, env, episodes=10, discount=1).value


@pytest.mark.parametrize(
    ("space", "names"),
    [
        (BOX, ["obs_0", "obs_1"]),
        (spaces.Discrete(10**9), ["observation"]),
        (spaces.Text(9), ["observation"]),
        (spaces.MultiDiscrete([[10**9], [3]], start=[[-5], [2]]), ["obs_0_0", "obs_1_0"]),
        (spaces.Tuple([spaces.Discrete(2), BOX]), ["obs_0", "obs_1_0", "obs_1_1"]),
        (spaces.Dict(a=spaces.Dict(b=BOX, c=spaces.MultiBinary(1))), ["a.b_0", "a.b_1", "a.c"]),
    ],
)
def test_a_spaces_values_come_back_from_its_rows(space, names):
    def leaves(value):
        if isinstance(value, dict | tuple):
            parts = value.values() if isinstance(value, dict) else value
            return [leaf for part in parts for leaf in leaves(part)]
        return np.ravel(value).tolist()

    space.seed(0)
    met, samples = GrowingSeen.empty(1, observed_in(space)), [space.sample() for _ in range(70)]
    rows = [met.row_index(sample) for sample in samples * 2]
    table = met.table()
    table.validate()
    assert list(table.names) == names and rows[:70] == rows[70:]
    found = zip(*map(Column.values, table.columns, table.cells[rows[:70]].T), strict=True)
    assert list(map(list, found)) == list(map(leaves, samples))


def test_one_label_in_several_types_is_one_label():
    met = GrowingSeen.empty(1, observed_in({"id": "label"}))
    rows = [met.row_index([label]) for label in (12.0, 12, "12", np.int8(12), True, 1, "a")]
    assert rows == [0, 0, 0, 0, 1, 1, 2]
    labels = met.table().columns[0].labels
    assert replace(labels).values[1:] == (12, True, "a")


def test_a_policy_is_learned_saved_and_run_on_rows(policy):
    policy.save("policy.npz")
    loaded = pl.load("policy.npz")
    assert loaded.encoder.used == ("heat",)
    assert earned(loaded, Pump()) == 5
    log = pl.simulate(Pump(), loaded, steps=50)
    assert (
        log.steps["action"].tolist() == (log.table.cells[log.steps["observation"], 0] > 0).tolist()
    )
    for steps in (log.steps, log.steps[:3]):
        chances = loaded.probabilities_along(loaded.coded(steps, log.seen))
        assert chances.argmax(axis=1).tolist() == steps["action"].tolist()


def test_an_actor_takes_own_values_dicts_and_sequences(policy):
    actor, (own, _) = policy.actor(), Pump().reset(seed=0)
    for heat in (-0.5, 0.5):
        for seen in (
            own | {"heat": np.array([heat])},
            {"heat": heat, "id": None, "motor": None, "note": "spare"},
            {"heat": str(heat)},
            [heat, 7, None, float("nan"), ""],
        ):
            assert actor.reset(seen) == (heat > 0)


@pytest.mark.parametrize(
    ("seen", "complaint"),
    [
        ({"haet": 1}, "no column 'heat'"),
        ({"heat": np.inf}, "'heat' must hold a finite number"),
        ({"heat": "warm"}, "'heat' must hold a finite number"),
        ([0.5, 1], "needs 5 values"),
        (np.zeros((84, 84)), "7,056 values"),
    ],
)
def test_a_bad_row_is_refused_by_name(policy, seen, complaint):
    with pytest.raises(pl.PomdpError, match=complaint):
        policy.actor().reset(seen)


def test_a_gap_stands_for_a_whole_part_but_excuses_no_other_length():
    met = GrowingSeen.empty(1, observed_in(spaces.Tuple([BOX, BOX])))
    met.row_index((np.ones(2), None))
    np.testing.assert_array_equal(met.table().cells, [[1, 1, np.nan, np.nan]])
    with pytest.raises(pl.PomdpError, match="needs 2 values.*has 4"):
        GrowingSeen.empty(1, observed_in(BOX)).row_index([0, 0, None, 5])


def test_a_policy_that_reads_no_column_takes_an_empty_row():
    rng = np.random.default_rng(0)
    log = {"x": rng.normal(size=300), "y": rng.normal(size=300), "action": ["a", "b"] * 150}
    run = pl.fit(log | {"reward": [0, 1] * 150}, columns={"observation": ["x", "y"]}, one_step=True)
    assert run.policy.actor().reset({}) == "b"


def test_an_actor_warns_once_of_readings_far_outside(policy):
    actor = policy.actor()
    with pytest.warns(pl.PomdpWarning, match="'heat' reads 40, far outside") as caught:
        actions = [actor.reset({"heat": heat}) for heat in (1.1, 40, -50)]
    assert len(caught) == 1 and actions == [1, 1, 0]


def test_names_are_kept_and_the_policy_still_runs_without_them():
    names = {"action_names": ["idle", "cool", "sell"], "observation_names": NAMES}
    policy = pl.learn(Pump(), Sign(), steps=100, out="run", **names).policy
    assert policy.observations.names == ("temperature <= 0", "temperature > 0")
    assert policy.actions.names == ("idle", "cool", "sell")
    assert earned(policy, Pump()) == earned(policy, pl.make(Pump(), **names)) == 5
    hot = Pump().reset(seed=0)[0] | {"heat": np.ones(1)}
    assert policy.actor().reset(hot) == policy.actor().reset({"temperature": 1}) == 1
    log = pl.simulate(Pump(), steps=9)
    assert policy.symbols_in(log.table).tolist() == (log.table.cells[:, 0] > 0).tolist()
    assert pl.resume("run", Pump(), steps=120).policy.encoder.used == ("temperature",)
    with pytest.raises(pl.PomdpError, match="has 2 names, and there are 5 columns"):
        pl.make(Pump(), observation_names=["a", "b"])
    with pytest.raises(pl.PomdpError, match="'a' is listed twice"):
        pl.make(Pump(), observation_names=["a"] * 5)


def test_a_policy_from_a_log_finds_its_columns_by_name_and_its_labels_by_value():
    switch = Column("motor_1", Alphabet.of(["off", "on"], open_ended=True))
    table = ObservationTable((switch, Column("motor_0_1")), np.array([[0, 0], [0, 1], [1, 0.0]]))
    encoder = Encoder.of_distinct(table, table.names)
    policy = lookup(Alphabet.of(range(3), open_ended=True), encoder, [1, 2, 0])
    log = pl.simulate(Pump(), policy, steps=40)
    shown = zip(log.table.written(4), log.table.written(3), strict=True)
    expected = [{("off", "0"): 1, ("off", "1"): 2}.get(pair, 0) for pair in shown]
    assert log.steps["action"].tolist() == [expected[row] for row in log.steps["observation"]]
    with pytest.raises(pl.PomdpError, match="needs the column 'motor_1', and the problem has"):
        pl.evaluate(policy, "MountainCar-v0")


def test_a_policy_on_rows_runs_on_one_of_our_simulators():
    model = pl.make("tiger").model
    encoder = Encoder.of_distinct(ObservationTable.of_labels(model.observations), ["observation"])
    log = pl.simulate("tiger", lookup(model.actions, encoder, [2, 1, 0]), steps=20)
    assert (
        log.steps["action"].tolist() == (2 - log.table.cells[log.steps["observation"], 0]).tolist()
    )


def test_a_run_on_rows_and_masks_resumes_exactly():
    pl.learn(Pump(masked=True), Sign(), steps=50, out="run")
    resumed = pl.resume("run", Pump(masked=True), steps=110)
    whole = pl.learn(Pump(masked=True), Sign(), steps=110)
    assert same_policy(resumed.policy, whole.policy) and resumed.curve == whole.curve
    assert resumed.details == whole.details == {"rows": 132, "masks": 2}
    with pytest.raises(pl.PomdpError, match="another problem"):
        pl.resume("run", gymnasium.make("MountainCar-v0"), steps=120)


def test_an_agent_on_rows_starts_from_a_log_and_survives_saving_and_bad_calls():
    def started():
        env, log = Pump(), pl.simulate(Pump(), steps=60, seed=1)
        agent = pl.Agent(
            Sign(), actions=env.action_space, observations=env.observation_space, log=log
        )
        assert earned(agent.policy, Pump()) == 5
        drive(agent, env, 33, seed=0)
        return agent, env

    (agent, env), (other, twin) = started(), started()
    with pytest.raises(pl.PomdpError, match="'heat' must hold a finite number"):
        other.start([np.inf, 12, 0, 0, "new"], restart=True)
    with pytest.raises(KeyError), other.all_or_nothing():
        other.start([0, 13, 0, 0, "newer"], restart=True)
        raise KeyError
    other.save("agent.npz")
    other = pl.Agent.load("agent.npz")
    assert drive(agent, env, 50) == drive(other, twin, 50)
    assert agent.policy.encoder.columns == other.policy.encoder.columns
    assert agent.result().details == other.result().details


def test_oracles_see_rows(policy):
    def ask(history):
        assert len(history) == 1 or history[-2].observation["id"] != history[-1].observation["id"]
        return int(history[-1].observation["heat"][0] > 0)

    class Asking(Sign):
        def learner(self, task):
            learner = super().learner(task)
            first = learner.first_batch()
            asking = replace(first.behaviour, switch=np.ones(1), asks=True)
            learner.first_batch = lambda: first._replace(behaviour=asking)
            return learner

    for oracle in (ask, policy):
        run = pl.learn(Pump(), Asking(), steps=20, oracle=oracle)
        assert (run.queries, run.lifetime_reward) == (20, 1)


def test_what_cannot_be_learned_is_refused_with_advice():
    def showing(space, value=None):
        return wrappers.TransformObservation(Pump(), lambda _: value, space)

    for env, learner, complaint in (
        (showing(spaces.Box(0, 255, (210, 160, 3), np.uint8)), Sign(), "100,800 cells.*wrap"),
        (showing(spaces.Sequence(BOX)), Sign(), "no fixed columns"),
        (showing(BOX, np.array([0, -np.inf])), "rpr", "needs a list of all the observations"),
        ("Pendulum-v1", Sign(), "Box space.*ActionWrapper"),
    ):
        with pytest.raises(pl.PomdpError, match=complaint):
            pl.learn(env, learner)
    with pytest.raises(pl.PomdpError, match="too many columns: 2,001.*Name fewer"):
        observed_in({f"x{at}": "number" for at in range(2001)})
    with pytest.raises(pl.PomdpError, match="column 'obs_1' must hold a finite number"):
        pl.simulate(showing(BOX, np.array([0, -np.inf])))
    with pytest.raises(pl.PomdpError, match="value of the column 'obs_0', 7"):
        pl.simulate(showing(spaces.MultiDiscrete([2]), np.array([7])))


def test_the_rpr_takes_small_discrete_rows_as_tuples():
    policy = pl.learn("Blackjack-v1", pl.RPR(regions=2, iterations=2), episodes=4).policy
    assert policy.encoder is None and policy.actor().reset((12, 3, 0)) in (0, 1)
    assert -1 <= earned(policy, "Blackjack-v1") <= 1


def test_info_lists_the_columns():
    found = describe_problem(Pump())
    assert found["number_columns"] == ["heat"]
    assert found["label_columns"] == ["id", "motor_0_0", "motor_0_1", "motor_1"]
    assert describe_problem("Blackjack-v1")["observations"] == 704


def test_live_keeps_rows_and_masks_in_its_journal():
    def agent():
        columns = {"heat": "number", "site": "label", "mode": ["auto", "manual"]}
        return pl.Agent(Sign(), actions=["idle", "cool", "sell"], observations=columns)

    requests = [
        {
            "op": "observe" if i else "start",
            "observation": {"heat": i % 7 - 3 or None, "site": f"s{i % 9}", "mode": "auto"},
            "allowed": ["idle", "cool"] if i % 2 else [0, 0, 1],
        }
        | ({"reward": i % 3} if i else {})
        for i in range(50)
    ]
    lines = list(map(json.dumps, requests))
    with RunFolder("whole") as folder:
        expected = list(map(LiveAgent(agent(), folder).answer, lines))
    with RunFolder("broken") as folder:
        served = LiveAgent(agent(), folder)
        replies = list(map(served.answer, lines[:10]))
        served.snapshot()
        assert "'mode'" in served.answer(lines[10].replace("auto", "off"))["error"]
        replies += map(served.answer, lines[10:30])
    with RunFolder("broken") as folder:
        replies += map(LiveAgent.resumed(folder).answer, lines[30:])
    assert replies == expected
    assert [reply["action"] == "sell" for reply in replies] == [True, False] * 25
