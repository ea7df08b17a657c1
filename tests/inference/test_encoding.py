from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import lfilter

import pomdp_learn as pl
from pomdp_learn.data.alphabet import UNKNOWN, Alphabet
from pomdp_learn.data.columns import Column, ObservationTable
from pomdp_learn.data.experience import STEP
from pomdp_learn.inference.encoding.learning import learn_encoder
from pomdp_learn.inference.encoding.rounding import cut_between, roundest
from pomdp_learn.policies.encoder import Encoder
from pomdp_learn.policies.features import Thresholds
from pomdp_learn.policies.task import Task

N = 4000


@pytest.fixture
def rng():
    return np.random.default_rng(100)


def learned(columns, actions, rewards, length=N, online=False, earlier=None):
    """An encoder and the table, from episodes of `length` steps. Integer columns are labels."""
    count = len(actions)
    steps = np.zeros(count, STEP)
    steps["action"], steps["reward"], steps["probability"] = actions, rewards, 0.5
    steps["observation"], steps["time"] = np.arange(count), np.arange(count) % length
    steps["next_observation"] = UNKNOWN
    table = ObservationTable(
        tuple(
            Column(name, Alphabet.of(range(cells.max() + 1)) if cells.dtype.kind == "i" else None)
            for name, cells in columns.items()
        ),
        np.array(list(columns.values()), float).T,
    )
    task = Task(Alphabet.of([0, 1]), Alphabet.of([0]), offline=not online)
    return learn_encoder(steps, table, task, earlier=earlier), table


def flips(rng, chance, count=N):
    return np.cumsum(rng.random(count) < chance) % 2


def clutter(rng, count=N, each=2):
    kinds = {
        "white": lambda: rng.normal(size=count),
        "drift": lambda: lfilter([1], [1, -0.97], rng.normal(size=count)),
        "duty": lambda: 4 * flips(rng, 0.03, count) + rng.normal(size=count) / 3,
        "tag": lambda: rng.integers(4, size=count),
    }
    columns = {f"{kind}{index}": draw() for kind, draw in kinds.items() for index in range(each)}
    return columns | {"constant": np.full(count, 7.5), "empty": np.full(count, np.nan)}


def guessing(rng, columns, truth, **options):
    """Random guesses at `truth`, with noisy rewards."""
    actions = rng.integers(2, size=len(truth))
    return learned(columns, actions, (actions == truth) + rng.normal(size=len(truth)), **options)


def accuracy(symbols, truth):
    """Of the best guess at `truth` from each symbol."""
    counts = np.zeros((symbols.max() + 1, 2))
    np.add.at(counts, (symbols, truth.astype(int)), 1)
    return counts.max(axis=1).sum() / len(truth)


def readings(kind, rng, state):
    """Columns that show the `state`, and the best guess at it from a row of them."""
    noise, other = rng.normal(size=(2, N))
    signal = 2 * state - 1 + noise
    match kind:
        case "spread":
            cells = 50 + noise * (1 + 3 * state)
            return {"a": cells}, np.abs(cells - 50) > 1.72
        case "difference":
            load = 30 * lfilter([0.3], [1, -0.95], other)
            return {"a": load + signal, "b": 1000 * load}, signal > 0
        case "heavy tails":
            cells = 2 * state - 1 + rng.standard_cauchy(N)
            return {"a": cells}, cells > 0
        case "skew":
            return {"a": np.exp(3 * signal)}, signal > 0
        case "extreme units":
            second = 2 * state - 1 + other
            return {"a": 1e90 * (1e4 + signal), "b": 1e-80 * second}, signal + second > 0
        case "gaps that tell":
            gaps = rng.random(N) < 0.2 + 0.5 * state
            return {"a": np.where(gaps, np.nan, noise)}, gaps
        case "gaps in a sum":
            both = np.where(rng.random((2, N)) < 0.3, np.nan, [signal, 2 * state - 1 + other])
            return {"a": both[0], "b": both[1]}, np.nansum(both, axis=0) > 0
        case "two labels":
            first = rng.integers(2, size=N)
            return {"a": first, "b": first ^ (signal > 0)}, signal > 0
        case "a label's sign":
            side = rng.integers(2, size=N)
            return {"a": side, "b": signal * (2 * side - 1)}, signal > 0
        case "a label's offset":
            site = rng.integers(5, size=N)
            return {"a": site, "b": signal + np.array([0, 6, -3, 2, 9])[site]}, signal > 0
        case "weak bits":
            bits = (rng.random((9, N)) < 0.3 + 0.4 * state).astype(int)
            return {f"bit{index}": bit for index, bit in enumerate(bits)}, bits.sum(axis=0) > 4


KINDS = (
    "spread", "difference", "heavy tails", "skew", "extreme units", "gaps that tell",
    "gaps in a sum", "two labels", "a label's sign", "a label's offset", "weak bits",
)  # fmt: skip


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", KINDS)
def test_the_signal_is_kept_in_few_symbols_and_the_clutter_is_not(kind, rng):
    state = flips(rng, 0.1)
    columns, guess = readings(kind, rng, state)
    encoder, table = guessing(rng, columns | clutter(rng), state)
    assert set(encoder.used) == set(columns)
    assert len(encoder.symbols) <= 24
    assert accuracy(encoder.encode(table), state) > np.mean(guess == state) - 0.02


def test_a_narrow_band_is_found(rng):
    speed = rng.uniform(0, 100, N)
    resonant = (speed > 22) & (speed < 28)
    actions = rng.integers(2, size=N)
    rewards = actions * (1 - 6 * resonant) + rng.normal(size=N)
    encoder, table = learned({"speed": speed} | clutter(rng), actions, rewards, length=1)
    assert encoder.used == ("speed",)
    assert accuracy(encoder.encode(table), resonant) > 0.995


@pytest.mark.parametrize("count", [300, 2000])
def test_nothing_is_kept_of_many_columns_of_noise(count, rng):
    encoder, _ = guessing(rng, clutter(rng, count, 50), flips(rng, 0.05, count))
    assert encoder.used == () and len(encoder.symbols) == 1


def test_slow_labels_do_not_pass_for_a_signal_by_marking_out_stretches_of_time(rng):
    kept = 0
    for _ in range(8):
        columns = {f"mode{index}": flips(rng, 0.02, 2000) for index in range(30)}
        rewards = 3 * flips(rng, 0.05, 2000) + rng.normal(size=2000)
        kept += bool(learned(columns, rng.integers(2, size=2000), rewards)[0].used)
    assert kept <= 1


def test_the_loggers_own_threshold_is_kept_though_no_reward_shows_why(rng):
    miles, state = rng.uniform(0, 4e5, N).round(), flips(rng, 0.1)
    columns = {"miles": miles, "wear": state + rng.normal(size=N)} | clutter(rng)
    encoder, table = learned(columns, miles > 310_000, state + rng.normal(size=N))
    assert encoder.used == ("miles", "wear")
    assert encoder.condition(encoder.encode(table)[miles > 310_000]) == "miles > 310000"


def test_a_velocity_is_kept_for_what_it_does_to_a_position(rng):
    actions = rng.integers(2, size=N)
    velocity = lfilter([0, 1], [1, -0.9], 2.0 * actions - 1)
    position = lfilter([0, 1], [1, -0.98], velocity)
    columns = {"position": position, "velocity": velocity} | clutter(rng)
    for rewards, online in ((-np.abs(position), False), (np.zeros(N), True)):
        encoder, _ = learned(columns, actions, rewards, online=online)
        assert encoder.used == ("position", "velocity")
        assert len(encoder.symbols) > (60 if online else 10)


def test_a_log_of_a_falling_pole_keeps_its_angular_velocity():
    log = pl.simulate("CartPole-v1", steps=N, seed=100)
    task = Task(log.actions, Alphabet.of([0]), offline=True)
    assert {"obs_2", "obs_3"} <= set(learn_encoder(log.steps, log.table, task).used)


def test_a_position_whose_velocity_is_hidden_gets_few_symbols(rng):
    actions = rng.integers(2, size=N)
    position = lfilter([0, 0, 1], [1, -1.88, 0.882], 2.0 * actions - 1)
    encoder, _ = learned({"position": position}, actions, -np.abs(position), online=True)
    assert 4 <= len(encoder.symbols) <= 11


def test_discrete_rows_are_read_whole_before_any_reward_less_their_noise(rng):
    actions, time = rng.integers(2, size=N), np.arange(N) % 10
    place = (actions.reshape(-1, 10).cumsum(axis=1).ravel() - actions).astype(int)
    columns = {"time": time, "place": place, "goal": np.repeat(rng.integers(3, size=N // 10), 10)}
    noise = {f"bit{index}": rng.integers(2, size=N) for index in range(12)}
    encoder, _ = learned(columns | noise, actions, np.zeros(N), length=10, online=True)
    assert encoder.used == tuple(columns)
    assert len(encoder.symbols) == len(set(zip(*columns.values(), strict=True)))


@pytest.mark.parametrize("online", [False, True])
def test_a_lasting_label_that_changes_nothing_is_ignored(online, rng):
    state = flips(rng, 0.1)
    columns = {
        "light": state ^ (rng.random(N) < 0.2),
        "site": np.repeat(rng.integers(8, size=N // 20), 20),
    }
    assert guessing(rng, columns, state, length=20, online=online)[0].used == ("light",)


def test_a_cue_long_before_the_reward_is_kept(rng):
    time, actions, cue = np.arange(N) % 10, rng.integers(2, size=N), rng.integers(2, size=N)
    rewards = (time == 9) * (2.0 * (actions == np.roll(cue, 9)) - 1)
    columns = {"time": time, "cue": np.where(time == 0, 1 + cue, 0), "tag": rng.integers(5, size=N)}
    assert learned(columns, actions, rewards, length=10)[0].used == ("time", "cue")


def test_many_thin_labels_are_grouped_by_how_they_act(rng):
    shop = rng.integers(50, size=N)
    tier = rng.integers(2, size=N)
    columns = {"shop": shop, "tier": tier} | clutter(rng)
    encoder, table = guessing(rng, columns, truth := (shop % 2 == tier), length=1)
    assert encoder.used == ("shop", "tier") and len(encoder.symbols) < 100
    assert accuracy(encoder.encode(table), truth) > 0.95


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("count", [0, 1, 8, 9, 40])
@pytest.mark.parametrize("online", [False, True])
def test_a_handful_of_steps_gives_a_sound_encoder(count, online, rng):
    columns = {name: cells[:count] for name, cells in clutter(rng).items() if "tag" not in name}
    for actions in (np.zeros(count, int), np.arange(count) % 2):
        encoder, table = learned(columns, actions, actions * 1.0, online=online)
        replace(encoder).validate()
        assert (encoder.encode(table) != UNKNOWN).all()


def test_thresholds_are_as_short_as_can_be():
    assert [roundest(3.14, 3.27), roundest(-5, 80), roundest(299_120, 301_007)] == [3.2, 0, 3e5]
    assert [cut_between(2, 3), cut_between(-1, 0), cut_between(0.95, 1.3)] == [2, -0.5, 1]


def test_online_a_reading_in_use_stays_while_it_tells_anything_and_noise_does_not(rng):
    strong, faint, noise = rng.normal(size=(3, N))
    columns, actions = {"strong": strong, "faint": faint, "noise": noise}, rng.integers(2, size=N)
    paid = 4 * strong + (2 * actions - 1) * faint / 4 + rng.normal(size=N) / 2
    fresh, table = learned(columns, actions, paid, length=1, online=True)
    earlier = Encoder.of([Thresholds(name, np.zeros(1)) for name in columns], table)
    kept, _ = learned(columns, actions, paid, length=1, online=True, earlier=earlier)
    assert "faint" not in fresh.used
    assert set(kept.used) == {"strong", "faint"}


def test_rows_that_lack_a_reading_leave_its_range_alone():
    known, blank = (
        ObservationTable((Column("x"),), np.array(x)) for x in ([[5.0], [9]], [[np.nan]])
    )
    encoder = Encoder.of([Thresholds("x", np.array([7.0]))], known)
    assert encoder.extended(blank).ranges.tolist() == [[5, 9]]
