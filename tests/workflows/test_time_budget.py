"""Budgets of time, on a clock that moves only when a test says that work was done."""

import threading
from concurrent.futures import ThreadPoolExecutor

import gymnasium
import pytest
from click.testing import CliRunner
from support import same_policy

import pomdp_learn as pl
from pomdp_learn.cli.learning import learn
from pomdp_learn.core.deadline import Deadline
from pomdp_learn.core.pacing import OutOfTime, at_most, map_in, paced, tick
from pomdp_learn.inference import em
from pomdp_learn.learners.latent import learner as latent

QUICK = pl.RPR(regions=2, iterations=5)


class Clock:
    now = 0.0

    def __call__(self):
        return self.now

    def charging(self, seconds, function):
        def charged(*arguments):
            self.now += seconds
            return function(*arguments)

        return charged


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr("pomdp_learn.core.deadline.running_seconds", clock := Clock())
    monkeypatch.setattr("pomdp_learn.workflows.folder.plot_run", lambda *_: None)  # it is slow
    return clock


def slow(clock, seconds, continuing=False):
    env = gymnasium.Wrapper(pl.make("tiger", continuing))
    env.step = clock.charging(seconds, env.step)
    return env


def work(clock, units):
    for _ in range(units):
        clock.now += 1
        tick()


def test_a_block_is_left_after_its_share_of_what_remains(clock):
    with paced(Deadline.after(100)):
        work(clock, 20)
        with at_most(1 / 4):
            work(clock, 1000)
        assert clock.now == 40
        with pytest.raises(OutOfTime), at_most(1), at_most(1):
            work(clock, 1000)
    assert clock.now == 100
    with at_most(1e-9):
        work(clock, 1000)
    assert clock.now == 1100


def test_work_that_must_be_finished_only_loses_its_optional_parts(clock):
    with paced(Deadline.after(10), strict=False):
        work(clock, 20)
        with at_most(1):
            work(clock, 20)
    assert clock.now == 21


def test_threads_keep_the_deadline_and_leave_the_watching_to_their_caller(clock):
    watchers = []
    watched = paced(Deadline.after(50), lambda: watchers.append(threading.current_thread()))
    with ThreadPoolExecutor(1) as pool, watched, pytest.raises(OutOfTime):
        map_in(pool, work, [clock], [1000])
    assert clock.now == 50
    assert set(watchers) <= {threading.current_thread()}


@pytest.mark.parametrize("learner", ["latent", QUICK, "homing-tree"])
def test_a_slow_environment_is_stopped_within_a_chunk(clock, learner):
    continuing = learner == "homing-tree"
    run = pl.learn(slow(clock, 0.1, continuing), learner, seconds=30, continuing=continuing)
    assert 27 < clock.now <= 30
    assert run.steps == round(10 * clock.now)


def test_the_first_budget_to_be_spent_stops_the_run(clock):
    assert pl.learn(slow(clock, 0.1), QUICK, seconds=30, steps=50).steps == 50
    assert pl.learn(slow(clock, 0.1), QUICK, seconds=30, episodes=3).episodes == 3
    assert pl.learn(slow(clock, 0.1), QUICK, seconds=3, steps=500).steps <= 30


def test_time_alone_does_not_fill_the_memory(clock, monkeypatch):
    monkeypatch.setattr(pl.RPR, "most_timed_steps", 321)
    assert pl.learn("tiger", QUICK, seconds=1).steps == 321
    assert pl.learn("tiger", QUICK, seconds=1, steps=400).steps == 400


def test_ample_time_changes_nothing(clock):
    timed, plain = (pl.learn("tiger", steps=250, seconds=seconds) for seconds in (1, None))
    assert same_policy(timed.policy, plain.policy)
    assert timed.summary() == plain.summary()


def test_slow_refits_leave_time_for_an_estimate_and_move_the_bar(clock, monkeypatch):
    monkeypatch.setattr(em, "expect", clock.charging(0.01, em.expect))
    shown = []
    run = pl.learn(
        "tiger",
        pl.Latent(threads=1),
        seconds=40,
        progress=lambda share, _: shown.append((clock.now, share)),
    )
    assert 20 < clock.now < 44
    assert run.estimate
    assert not any("ran out" in note for note in run.warnings)
    times, shares = zip(*shown, strict=True)
    assert max(later - sooner for sooner, later in zip(times, times[1:], strict=False)) < 0.3
    assert shares == (*(pytest.approx(time / 40) for time in times[:-1]), 1)


def test_the_bar_moves_during_a_refit_with_a_budget_of_steps(clock, monkeypatch):
    monkeypatch.setattr(em, "expect", clock.charging(0.01, em.expect))
    shown = []
    pl.learn("tiger", steps=150, progress=lambda share, _: shown.append(share))
    assert shown == sorted(shown)
    assert len({share for share in shown if 0 < share < 100 / 150}) > 2
    assert len({share for share in shown if 100 / 150 < share < 1}) > 2


def test_a_conclusion_that_overruns_gives_way_to_the_last_trial(clock, monkeypatch):
    learners = []
    monkeypatch.setattr(latent, "from_trials", lambda *_: work(clock, 1000))
    run = pl.learn(
        "tiger", steps=1200, seconds=100, progress=lambda _, now: learners.append(now.learner)
    )
    assert clock.now <= 110
    assert "the time ran out" in run.warnings[0]
    assert run.estimate.method == "measured"
    assert run.policy in [trial.policy for trial in learners[-1].trials]
    assert run.steps == 1200


def test_a_refit_that_is_given_up_loses_no_step(clock, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(latent, "exploring", lambda *_: work(clock, 1000))
        assert pl.learn("tiger", seconds=100, out="run").steps == 100
    assert clock.now <= 110
    run = pl.resume("run", steps=150)
    assert len(run.experience.steps) == run.steps == run.curve[-1]["steps"] == 150


def test_a_resumed_run_has_the_time_that_was_left_or_else_a_new_budget(clock, monkeypatch):
    monkeypatch.setattr("pomdp_learn.workflows.trainer._CHECKPOINT_SECONDS", 0)
    env = slow(clock, 0.1)
    pl.learn(env, QUICK, seconds=30, out="run", callback=lambda now: now.share < 1 / 2)
    assert 15 <= clock.now < 16
    pl.resume("run", env)
    assert 27 < clock.now <= 30
    pl.resume("run", env, seconds=20)
    assert 45 < clock.now <= 50


@pytest.mark.parametrize("seconds", [0, -1, float("nan"), float("inf"), "5", True])
def test_seconds_must_be_a_positive_number(seconds):
    with pytest.raises(pl.PomdpError, match="seconds must be a number"):
        pl.learn("tiger", seconds=seconds)


def test_the_command_line_takes_a_time(clock, monkeypatch):
    monkeypatch.setattr(pl.RPR, "most_timed_steps", 40)
    for arguments in ("tiger --learner rpr --out run", "--resume run"):
        result = CliRunner().invoke(learn, [*arguments.split(), "--time", "9", "--json"])
        assert '"steps": 40,' in result.output
