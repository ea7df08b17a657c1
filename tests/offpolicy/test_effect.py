"""The excursion effect, against enumeration and closed forms."""

import itertools

import numpy as np
import pytest
from support import controller_from, covers, dense_tables, model_from, random_controller_tables

import pomdp_learn as pl
from pomdp_learn.data.alphabet import Alphabet
from pomdp_learn.data.experience import STEP
from pomdp_learn.data.seen import Seen
from pomdp_learn.offpolicy.dataset import Dataset
from pomdp_learn.offpolicy.effect import Excursion, Nuisances
from pomdp_learn.policies.task import Task

LENGTH, TABLES = 3, dense_tables(3, states=2)
TASK = {"actions": Alphabet.of("ab"), "observations": Alphabet.of("xy")}


def behaviour(state, seen, taken):
    """It sees the hidden state."""
    return np.array([[0.7, 0.3], [0.2, 0.8]])[state]


def policy(state, seen, taken):
    """It remembers all that it has seen and done."""
    return np.array([[0.9, 0.1], [0.0, 1.0]])[(sum(seen) + sum(taken)) % 2]


def every_episode(acting):
    """Each possible episode's probability, states, observations and actions."""
    paths = list(itertools.product(range(2), repeat=LENGTH))
    for states, seen, taken in itertools.product(paths, [(0, *p[1:]) for p in paths[:4]], paths):
        chance = TABLES["start"][states[0]]
        for t in range(LENGTH):
            chance *= acting(states[t], seen[: t + 1], taken[:t])[taken[t]]
            if t:
                chance *= TABLES["transitions"][taken[t - 1], states[t - 1], states[t]]
                chance *= TABLES["emissions"][taken[t - 1], states[t], seen[t]]
        yield chance, states, seen, taken


def value_with_a_share(share, discount):
    def mixed(*history):
        return share * policy(*history) + (1 - share) * behaviour(*history)

    weights = discount ** np.arange(LENGTH)
    return sum(p * weights @ TABLES["rewards"][a, s] for p, s, _, a in every_episode(mixed))


def scored(episodes, discount):
    """Their effect, with predictions of the return that are plainly wrong."""
    steps, wanted = np.zeros(LENGTH * len(episodes), STEP), []
    for number, (_, states, seen, taken) in enumerate(episodes):
        for t in range(LENGTH):
            step, history = steps[LENGTH * number + t], (states[t], seen[: t + 1], taken[:t])
            step["time"], step["observation"], step["action"] = t, seen[t], taken[t]
            step["reward"] = TABLES["rewards"][taken[t], states[t]]
            step["probability"], step["terminated"] = behaviour(*history)[taken[t]], t == LENGTH - 1
            wanted.append(policy(*history))
    data = Dataset.of(steps, Seen.unmasked(2), Task(**TASK, discount=discount))
    guesses = np.c_[steps["time"], 2 - steps["observation"]].astype(float)
    nuisances = Nuisances(guesses, steps["probability"], np.ones(guesses.shape, bool))
    return Excursion.of(data, np.array(wanted), nuisances).effect(data)


@pytest.mark.parametrize("discount", [0, 0.6, 1])
def test_its_mean_is_the_slope_of_the_value_and_its_error_is_its_spread(discount):
    episodes = list(every_episode(behaviour))
    chances, own = np.array([episode[0] for episode in episodes]), scored(episodes, discount).totals
    own *= len(episodes)
    slope = (value_with_a_share(1e-5, discount) - value_with_a_share(-1e-5, discount)) / 2e-5
    assert chances.sum() == pytest.approx(1)
    assert chances @ own == pytest.approx(slope, abs=1e-7)

    drawn = np.random.default_rng(0).choice(len(episodes), 4000, p=chances)
    found = scored([episodes[at] for at in drawn], discount)
    assert found.error == pytest.approx(np.sqrt(chances @ (own - slope) ** 2 / 4000), rel=0.06)
    assert abs(found.value - slope) < 3 * found.error


@pytest.mark.parametrize("continuing", [False, True])
def test_a_log_gives_the_slope_of_a_known_models_value(continuing):
    """The policy looks only at the last observation, so mixing it in gives another controller."""
    tables = dense_tables(5)
    model = model_from(tables | {"rewards": 4 * tables["rewards"]}, discount=0.8)
    env = pl.make(model, continuing=continuing, **({} if continuing else {"max_steps": 12}))
    moves = np.broadcast_to(np.eye(2)[None, :, None], (2, 2, 2, 2))

    def mixed(share):
        return controller_from(model, np.eye(2)[0], share * np.eye(2) + (1 - share) / 2, moves)

    ahead, behind = (pl.evaluate(mixed(share), env).value for share in (1e-3, -1e-3))
    log = pl.simulate(env, steps=24_000, seed=1)
    found = pl.evaluate(mixed(1), log=log, continuing=continuing, discount=0.8)
    assert abs(found.effect.value - (ahead - behind) / 2e-3) < 3 * found.effect.error
    assert found.effect.margin < 0.15
    assert covers(found.estimate, pl.evaluate(mixed(1), env).value)


def test_on_a_one_step_log_it_is_the_gain_with_the_doubly_robust_error():
    """Treating adds 1 where x > 0, and is tried one time in four. The efficient variance of always
    treating is Var(3 x + 1{x > 0}) + 1 / 0.25."""
    rng, rows = np.random.default_rng(0), 8000
    x, treated = rng.normal(size=rows), rng.random(rows) < 0.25
    log = {"x": x, "action": 1 * treated, "probability": np.where(treated, 0.25, 0.75)}
    log["reward"] = 3 * x + treated * (x > 0) + rng.normal(size=rows)
    found = pl.evaluate(1, log=log, columns={"observation": "x"}, one_step=True)
    assert found.effect.value == pytest.approx(found.gain.value)
    assert found.gain.value == pytest.approx(found.value - np.mean(log["reward"]))
    assert covers(found.gain, 0.375) and covers(found.estimate, 0.5)
    variance = 9 + 0.25 + 6 / np.sqrt(2 * np.pi) + 4
    assert found.estimate.error == pytest.approx(np.sqrt(variance / rows), rel=0.1)


def test_masks_leave_a_policy_only_the_allowed_actions():
    """`gold` pays 1 but is open half the time. The log chooses evenly among what is open."""
    rng = np.random.default_rng(0)
    is_open = rng.random(3000) < 0.5
    action = np.array(["tin", "lead", "gold"])[rng.integers(2 + is_open)]
    log = {"episode": np.arange(3000) // 5, "observation": ["same"] * 3000, "action": action}
    log |= {"reward": 1.0 * (action == "gold"), "probability": 1 / (2 + is_open)}
    log["allowed"] = np.where(is_open, "tin|lead|gold", "tin|lead")
    found = pl.evaluate("gold", log=log, discount=1)
    assert covers(found.effect, 5 * (1 / 2 - 1 / 6)) and covers(found.estimate, 2.5)
    assert found.verdict == "better"


def test_records_that_stop_early_by_chance_do_not_shorten_the_return():
    """Acting at the first of six steps adds 1 to the last. Two fifths of the records get there."""
    rng, rows = np.random.default_rng(0), []
    for episode in range(3000):
        first = rng.integers(2)
        for time in range(length := min(rng.geometric(1 / 6), 6)):
            action, is_last = rng.integers(2) if time else first, time == length - 1
            flags = {"terminated": time == 5, "truncated": is_last and time < 5}
            step = {"observation": f"t{time}", "action": action, "reward": first * (time == 5)}
            rows.append({"episode": episode, "probability": 0.5} | step | flags)
    found = pl.evaluate(1, log=rows, discount=1)
    assert abs(found.effect.value - 0.5) < 3 * found.effect.error < 0.2


def test_many_episodes_at_once_are_played_as_each_is_followed():
    model = model_from(dense_tables(0))
    controller = controller_from(model, *random_controller_tables(0, nodes=3))
    steps = pl.simulate(pl.make(model, max_steps=4), steps=40).steps
    for played in controller, pl.solve(model, time=None, rounds=2).policy:
        player, free = played.player(model.observations), np.zeros((40, 0), bool)
        memory = player.initial(steps["observation"][::4])
        for time in range(4):
            now = steps[time::4]
            assert player.probabilities(memory, free) == pytest.approx(
                player.along(steps, free)[time::4], abs=1e-6
            )
            memory = player.update(memory, now["action"], now["reward"], now["next_observation"])


def test_a_constant_added_to_every_reward_leaves_the_effect_alone():
    rng = np.random.default_rng(0)
    seen, action = rng.integers(2, size=(2, 3000))
    log = {"episode": np.arange(3000) // 30, "observation": seen, "action": action}
    log["probability"], paid = np.full(3000, 0.5), (seen == action) + rng.normal(size=3000)
    plain, raised = (
        pl.evaluate({0: 0, 1: 1}, log=log | {"reward": paid + offset}).effect
        for offset in (0, 1000)
    )
    assert raised.interval == pytest.approx(plain.interval, rel=0.02)
