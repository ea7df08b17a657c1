import itertools
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from support import visible_model

import pomdp_learn as pl
from pomdp_learn.data.experience import STEP, episode_starts, joined
from pomdp_learn.data.symbols import NO_EDGES
from pomdp_learn.inference.clones import counts as clone_counts
from pomdp_learn.inference.clones.counts import NOWHERE, STRENGTHS, Clones
from pomdp_learn.inference.clones.em import Fitting
from pomdp_learn.inference.clones.model import ClonedModel
from pomdp_learn.inference.clones.search import challenged
from pomdp_learn.inference.clones.windows import VIEWS, visible, windowed
from pomdp_learn.inference.dense_model import DenseModel
from pomdp_learn.inference.messages import PRIOR
from pomdp_learn.inference.selection import Selection
from pomdp_learn.inference.sequences import OPENING, Sequences
from pomdp_learn.planning.values import exact_value
from pomdp_learn.policies.context_controllers import lookup_table
from pomdp_learn.policies.task import Task

LABELS = pl.simulate(visible_model([np.eye(4)] * 2, np.zeros((2, 4))), steps=1)


def steps_of(observations, actions, rewards=0.0):
    """Episodes that are cut short, from [episode, time]. There is one more observation."""
    steps = np.zeros(np.shape(actions), STEP)
    steps["observation"], steps["next_observation"] = observations[:, :-1], observations[:, 1:]
    steps["action"], steps["reward"], steps["time"] = actions, rewards, np.arange(steps.shape[1])
    steps["probability"], steps["truncated"][:, -1] = 1 / 2, True
    return steps.ravel()


def noise(seed, observations=3, rewards=2, episodes=18):
    """Episodes of 3 steps. A third terminate, and a third do not say what came last."""
    rng, shape = np.random.default_rng(seed), (episodes, 3)
    seen = rng.integers(observations, size=(episodes, 4))
    steps = steps_of(seen, rng.integers(2, size=shape), rng.integers(rewards, size=shape))
    steps["terminated"][2::9], steps["truncated"][2::9] = True, False
    steps["next_observation"][5::9] = -1
    return steps


def arbitrary_model(steps, continuing=False):
    """Each observation has two clones, which took turns at random."""
    data = Sequences(steps, 2)
    clones = Clones.counted(data, np.random.default_rng(0).integers(2, size=data.size))
    task = Task(LABELS.actions, LABELS.observations, continuing=continuing)
    return data, ClonedModel(replace(clones, certain=False), task)


def enumerated(model, steps):
    """Filtered and smoothed beliefs, the log likelihood and the expected counts, with one term for
    each path through each episode. The chances follow the formulas in `Estimator`'s docstring."""
    clones, coding = model.counts, model.counts.coding
    keys = zip(clones.source.tolist(), clones.event.tolist(), clones.target.tolist(), strict=True)
    counts = dict(zip(keys, clones.count, strict=True))
    if model.task.continuing:
        counts = {key: count for key, count in counts.items() if key[1] != OPENING}
        counts |= {(NOWHERE, OPENING, s): n for s, n in enumerate(clones.occupancy) if s}
    events = [None, *model.events, *model.task.actions.names]  # those last stand for any other
    action = [*coding.action, 0, 1]
    share = [*coding.share, *[1 / (1 + clones.count.sum())] * 2]

    def told(row):
        name = model.task.actions.names[row["action"]]
        kind = name, row["reward"], row["terminated"]
        after = -1 if row["terminated"] else row["next_observation"]
        return events.index(kind if kind in events else name), after

    episodes = [
        [(OPENING, rows["observation"][0]), *map(told, rows)]
        for rows in np.split(steps, episode_starts(steps)[1:])
    ]
    shows = clones.shows.tolist()
    shows += sorted({after for episode in episodes for _, after in episode} - set(shows))
    arcs, totals = Counter(), Counter()
    for episode in episodes:
        befores = [-1, *(after for _, after in episode)]
        arcs.update({(seen, *step): 0 for seen, step in zip(befores, episode, strict=False)})
    for (state, event, target), count in counts.items():
        arcs[shows[state], event, shows[target]] += count
        totals["into", target] += count
        for owner in ("state", state), ("seen", shows[state]):
            for what in ("action", action[event]), (event,), (event, target == NOWHERE):
                totals[owner, what] += count

    def chance(state, event, target):
        seen, after = shows[state], shows[target]
        common = sum(n + 1 for arc, n in arcs.items() if arc[2] == after)
        common = 1 if after < 0 else common / sum(n + 1 for n in arcs.values())
        fellows = sum(totals["into", s] + 1 for s, own in enumerate(shows) if own == after)
        of_event, of_next = share[event], common
        for owner, count, spread in (
            (("seen", seen), arcs[seen, event, after], 1),
            (
                ("state", state),
                counts.get((state, event, target), 0),
                (totals["into", target] + 1) / fellows,
            ),
        ):
            of_event = (totals[owner, (event,)] + PRIOR * of_event) / (
                totals[owner, ("action", action[event])] + PRIOR
            )
            of_next = (count + PRIOR * of_next * spread) / (
                totals[owner, (event, after < 0)] + PRIOR
            )
        return of_event * of_next

    def paths(episode):
        options = [[s for s, own in enumerate(shows) if own == after] for _, after in episode]
        for path in itertools.product([NOWHERE], *options):
            moves = list(zip(path, (event for event, _ in episode), path[1:], strict=False))
            yield moves, np.prod([chance(*move) for move in moves])

    def belief(found, time):
        weights = np.bincount([m[time][2] for m, _ in found], [p for _, p in found], len(shows))
        return weights[1 : model.size + 1] / weights.sum()

    filtered, smoothed, likelihood, expected = [], [], 0, Counter()
    for episode in episodes:
        whole = list(paths(episode))
        total = sum(weight for _, weight in whole)
        likelihood += np.log(total)
        for time in range(len(episode) - 1):
            filtered.append(belief(list(paths(episode[: time + 1])), time))
            smoothed.append(belief(whole, time))
        for moves, weight in whole:
            for move in moves:
                expected[move] += weight / total
    return np.array(filtered), np.array(smoothed), likelihood, expected


@pytest.mark.parametrize("continuing", [False, True])
@pytest.mark.parametrize(
    "other",
    [noise(0)[:18], noise(1, 4, 1, 6), noise(2, episodes=6)],
    ids=["same", "new-observation", "new-event"],
)
def test_filter_smooth_and_score_match_enumeration(other, continuing):
    fitted = noise(0)
    fitted["reward"][fitted["terminated"]] = 0
    if continuing:
        other = joined(other)
        for steps in fitted, other:
            steps["truncated"] |= steps["terminated"]
            steps["terminated"] = False
    model, log = arbitrary_model(fitted, continuing)[1], replace(LABELS, steps=other)
    filtered, smoothed, likelihood, _ = enumerated(model, other)
    known = other["observation"] < 3
    assert model.filter(log)[known] == pytest.approx(filtered[known], abs=1e-6)
    assert model.smooth(log)[known] == pytest.approx(smoothed[known], abs=1e-6)
    assert model.filter(log).sum(axis=1) == pytest.approx(1)
    assert model.score(log) == pytest.approx(likelihood / len(other), rel=1e-6)


def test_decoding_needs_no_table_of_beliefs(monkeypatch):
    log = replace(LABELS, steps=noise(0))
    model = arbitrary_model(log.steps)[1]
    smoothed = model.smooth(log)
    monkeypatch.setattr("pomdp_learn.inference.hidden_model.BELIEF_ENTRIES", smoothed.size - 1)
    states, chances = model.decode(log)
    assert np.array_equal(states, smoothed.argmax(axis=1))
    assert np.array_equal(chances, smoothed.max(axis=1))
    with pytest.raises(pl.LimitError, match="decode does not need"):
        model.filter(log)


def test_expected_counts_match_enumeration():
    steps = noise(0)
    data, model = arbitrary_model(steps)
    expected, found = enumerated(model, steps)[3], Fitting(data).counted(model.counts)
    moves = zip(found.source, found.event, found.target, strict=True)
    assert found.count == pytest.approx([expected[move] for move in moves], abs=0.01)
    assert np.abs(found.count - model.counts.count).max() > 0.1


def test_dynamics_are_the_shares_of_the_counts():
    steps = noise(3, episodes=60)
    model = ClonedModel(visible(Sequences(steps, 2)), Task(LABELS.actions, LABELS.observations))
    moved = model.dynamics(NO_EDGES).state_transitions().toarray().reshape(3, 2, 3)
    for state, action in np.ndindex(3, 2):
        own = steps[(steps["observation"] == state) & (steps["action"] == action)]
        after = own["next_observation"][~own["terminated"] & (own["next_observation"] >= 0)]
        lasting = 1 - own["terminated"].mean()
        assert moved[state, action] == pytest.approx(np.bincount(after) / len(after) * lasting)
        assert model.visits[state, action] == len(own)
        assert model.rewards[state, action] == pytest.approx(own["reward"].mean(), abs=1e-3)
    starts = steps["observation"][steps["time"] == 0]
    assert model.dynamics(NO_EDGES).start_states() == pytest.approx(np.bincount(starts) / 60)


@pytest.mark.parametrize("episodes", [1, 2, 4, 18])
def test_dynamics_lose_only_the_chance_of_an_end_however_thin_the_data(episodes):
    steps = noise(4, episodes=episodes)
    model = arbitrary_model(steps)[1]
    assert model.dynamics(np.array([0.5])).state_transitions().sum(axis=1).max() < 1 + 1e-9
    steps["terminated"] = False
    endless = arbitrary_model(steps)[1].dynamics(np.array([0.5]))
    assert endless.state_transitions().sum(axis=1) == pytest.approx(1)


def test_a_tallys_marginal_is_the_product_of_its_predictions():
    rng, mean = np.random.default_rng(0), np.array([0.5, 0.3, 0.2])
    condition = rng.integers(2, size=50)
    outcome = np.where(rng.random(50) < 0.6, condition, rng.integers(3, size=50))

    def predicted(strength):
        seen, total = np.zeros((2, 3)), 0
        for given, drawn in zip(condition, outcome, strict=True):
            weights = seen[given] + strength * mean
            total += np.log(weights[drawn] / weights.sum())
            seen[given, drawn] += 1
        return total

    tally = clone_counts._Tally(np.ones(50), (condition,), outcome)
    assert tally.best_marginal(mean[outcome]) == pytest.approx(max(map(predicted, STRENGTHS)))


def test_the_arrivals_marginal_is_the_product_of_its_predictions(monkeypatch):
    monkeypatch.setattr(clone_counts, "STRENGTHS", np.array([strength := 1.5]))
    seen, event, after = np.random.default_rng(0).integers([[3], [2], [5]], size=(3, 60))
    met, unmet, total = {}, set(after), 0
    for *given, drawn in zip(seen, event, after, strict=True):
        for depth in (2, 1, 0):
            earlier = met.setdefault(tuple(given[:depth]), [])
            repeats = earlier.count(drawn)
            total += np.log((repeats or strength) / (len(earlier) + strength))
            earlier.append(drawn)
            if repeats:
                break
        else:
            total -= np.log(len(unmet))
            unmet.remove(drawn)
    assert clone_counts._arrivals_marginal(np.ones(60), seen, event, after) == pytest.approx(total)


@pytest.mark.parametrize(("lagged", "lag"), [("observation", 3), ("action", 3), (None, 0)])
def test_a_window_finds_one_exact_lag_and_nothing_in_noise(lagged, lag):
    rng = np.random.default_rng(0)
    seen, actions = rng.integers(2, size=(150, 21)), rng.integers(2, size=(150, 20))
    source = {"observation": seen[:, :-1], "action": actions, None: rng.integers(2, size=(150, 20))}
    paid = (np.roll(source[lagged], lag, axis=1) == actions) * (np.arange(20) >= lag)
    steps = steps_of(seen, actions, paid)
    data = Sequences(steps, 2)
    found = [windowed(data, steps, view) for view in VIEWS]
    best = max([visible(data), *filter(None, found)], key=lambda clones: clones.evidence)
    if lagged is None:
        assert best.states == 2
        return
    assert best is found[VIEWS.index(("action",) if lagged == "observation" else ("observation",))]
    model = ClonedModel(best, Task(LABELS.actions, LABELS.observations))
    predicted = (model.beliefs(steps) @ model.rewards)[np.arange(len(steps)), steps["action"]]
    assert predicted == pytest.approx(steps["reward"], abs=0.1)


def test_clones_recover_an_aliased_room():
    rng, colours = np.random.default_rng(0), np.array([0, 1, 0, 2, 1, 2, 0, 3, 1])
    actions, cells = rng.integers(4, size=(40, 100)), np.zeros((40, 101), int)
    for time, action in enumerate(actions.T):
        place = np.divmod(cells[:, time], 3) + np.array([[0, 1, 0, -1], [1, 0, -1, 0]])[:, action]
        cells[:, time + 1] = [3, 1] @ place.clip(0, 2)
    steps = steps_of(colours[cells], actions)
    fitting = Fitting(data := Sequences(steps, 4))
    best = fitting.scored(visible(data))
    for turn in range(4):
        best = challenged(fitting, best, turn, 100, rng)
    labels = pl.simulate(visible_model([np.eye(4)] * 4, np.zeros((4, 4))), steps=1)
    model = ClonedModel(best, Task(labels.actions, labels.observations))
    decoded = model.decode(replace(labels, steps=steps))[0]
    assert model.size == len(set(zip(decoded, cells[:, :-1].ravel(), strict=True))) == 9


def chosen_for(log):
    data = Sequences(log.steps, len(log.actions))
    rivals = Selection(data, log.steps).converge(np.random.default_rng(0))
    return rivals.model(Task(log.actions, log.observations))


def test_evidence_picks_a_table_for_a_visible_world_and_dense_states_for_tiger():
    rng = np.random.default_rng(0)
    world = visible_model(
        np.eye(40)[[rng.permutation(40) for _ in range(3)]], rng.integers(2, size=(3, 40))
    )
    table, tiger = (chosen_for(pl.simulate(problem, steps=1200)) for problem in (world, "tiger"))
    assert isinstance(table, ClonedModel)
    assert (table.is_visible, table.size) == (True, 40)
    assert isinstance(tiger, DenseModel)
    assert tiger.size == 2


@pytest.mark.parametrize("show_rewards", [False, True])
def test_as_a_pomdp_it_has_the_same_values_and_can_be_read_back(show_rewards):
    model = arbitrary_model(noise(5, episodes=60))[1]
    chosen = {"o0": 1, "o1": 0, "o2": 1}
    policy = lookup_table(np.arange(3), np.array([1, 0, 1]), model.task)
    value = exact_value(policy, model.dynamics(NO_EDGES), False, None)
    pl.write_pomdp(exported := model.as_pomdp(show_rewards), "model.pomdp")
    # The file shows the first observation in a step of its own.
    for pomdp, expected in (exported, value), (pl.read_pomdp("model.pomdp"), 0.95 * value):
        rule = {
            name: f"a{chosen[name[:2]]}" for name in pomdp.observations.names if name[:2] in chosen
        }
        assert pl.evaluate(rule | {"other": "a0"}, pomdp).value == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(("is_fixed", "low", "high"), [(True, 0.85, 1), (False, 0, 0.02)])
def test_outcomes_stick_only_if_something_hidden_fixes_them_for_an_episode(is_fixed, low, high):
    rng, seen = np.random.default_rng(0), np.zeros((100, 31), int)
    seen[:, 1::2] = 1 + rng.integers(2, size=(100, 1 if is_fixed else 15))
    steps = steps_of(seen, rng.integers(2, size=(100, 30)))
    model = ClonedModel(visible(Sequences(steps, 2)), Task(LABELS.actions, LABELS.observations))
    assert low <= model.stickiness(steps) <= high
