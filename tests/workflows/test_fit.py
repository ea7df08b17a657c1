import numpy as np
import pytest
from support import ROOT, covers, decisions

import pomdp_learn as pl


def test_a_random_log_gives_a_good_policy_in_the_logs_labels_and_an_honest_value():
    pl.write_log(pl.simulate("shuttle", steps=8000, seed=1), "log.csv")
    run = pl.fit("log.csv")
    truth = pl.evaluate(run.policy, "shuttle").value
    assert truth > 8
    assert run.value == pytest.approx(truth, abs=0.4)
    assert run.policy.actor().reset("start") == "back-up"


def test_a_share_can_be_held_out_to_judge_the_policy():
    """Rewards are noise, so choosing among many actions flatters a policy on its own data."""
    rng, count = np.random.default_rng(0), 3000
    log = decisions([0] * count, rng.integers(60, size=count), rng.normal(size=count))
    run = pl.fit(log, pl.Latent(cautious=False), holdout=0.5)
    assert covers(run.estimate, 0)
    assert run.hidden_model.visits.sum() == pytest.approx(1500)


def test_rows_that_are_held_out_play_no_part_in_choosing_columns():
    """`early` tells the reward in the half that is learned from, and `late` in the other."""
    rng = np.random.default_rng(100)
    early, late, noise = rng.normal(size=(3, 400))
    rewards = np.r_[early[:200], late[200:]] + noise / 3
    log = {"early": early, "late": late, "action": rng.integers(2, size=400), "reward": rewards}
    run = pl.fit(log, columns={"observation": ["early", "late"]}, continuing=True, holdout=0.5)
    assert run.policy.encoder.used == ("early",)


def test_an_action_that_was_lucky_once_is_not_relied_on():
    log = {
        "episode": range(401),
        "observation": [0] * 401,
        "action": ["usual"] * 400 + ["rare"],
        "reward": [0, 1] * 200 + [1],
    }
    for cautious, action in ((True, "usual"), (False, "rare")):
        assert (
            pl.fit(log, pl.Latent(cautious=cautious), holdout=0).policy.actor().reset(0) == action
        )


def test_rpr_fits_a_log_without_probabilities():
    log = pl.simulate("shuttle", pl.solve("shuttle").policy, explore=0.5, steps=12_000)
    log.steps["probability"] = np.nan
    run = pl.fit(log, pl.RPR())
    assert pl.evaluate(run.policy, "shuttle").value > 7
    assert any("estimated" in warning for warning in run.warnings)


def test_a_thin_log_or_an_unmarked_stream_says_so():
    assert pl.fit(pl.simulate("tiger", steps=40)).value is None
    with pytest.raises(pl.PomdpError, match="--continuing"):
        pl.fit(pl.simulate("tiger", continuing=True, steps=500))


@pytest.mark.parametrize("learner", ["latent", "dual-rpr"])
def test_an_online_run_can_start_from_a_log(learner):
    pl.write_log(
        pl.simulate("shuttle", pl.solve("shuttle").policy, explore=0.5, steps=5000), "log.csv"
    )
    run = pl.learn("shuttle", learner, log="log.csv", steps=60)
    assert run.steps == 60
    assert run.value > max(5, pl.learn("shuttle", learner, steps=20).value + 1)


def test_the_example_log():
    run = pl.fit(ROOT / "examples/maintenance.csv")
    assert run.verdict == "better"
    assert pl.evaluate(run.policy, "maintenance").value > 16
