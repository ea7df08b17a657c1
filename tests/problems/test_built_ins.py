import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from support import uniform_policy

import pomdp_learn as pl
from pomdp_learn.problems.catalogue import BUILT_INS

REGISTERED = [name for name in gymnasium.registry if name.startswith("pomdp_learn/")]


# The optima are SARSOP's, on the public models with an absorbing end added.
@pytest.mark.parametrize(
    ("name", "random", "optimum"),
    [
        ("shuttle", -1.796, 8.127),
        ("tiger", -44.39, 3.770),
        ("cheese", 0.204, 0.824),
        ("grid4x3", -0.549, 0.410),
        ("heaven-hell", 0, 0.599),
        ("t-maze-7", None, 4 * 0.95**7),
    ],
)
def test_episodic_values(name, random, optimum):
    if random is not None:
        assert pl.evaluate(uniform_policy(name), name).value == pytest.approx(
            random, rel=2e-4, abs=6e-4
        )
    assert pl.solve(name, time=None, rounds=15, threads=1).lower == pytest.approx(optimum, abs=1e-3)


@pytest.mark.parametrize(
    ("name", "random"),
    [
        ("shuttle", -0.169),
        ("tiger", -30.333),
        ("cheese", 0.010),
        ("grid4x3", -0.049),
        ("load-unload", 0.05),
    ],
)
def test_random_average_rewards(name, random):
    assert pl.evaluate(uniform_policy(name), name, continuing=True).value == pytest.approx(
        random, abs=6e-4
    )


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("shuttle", "shuttle.95"),
        ("tiger", "tiger.95"),
        ("cheese", "cheese.95"),
        ("grid4x3", "4x3.95"),
        ("load-unload", "loadunload"),
        ("heaven-hell", "heavenhell"),
    ],
)
def test_the_continuing_form_is_the_public_model(name, file, public_data):
    ours = pl.make(name, continuing=True).model.dynamics(0.9)
    theirs = pl.read_pomdp(public_data / f"corpus/{file}.pomdp").dynamics(0.9)
    for mine, public in zip(
        (*ours.moves, ours.rewards), (*theirs.moves, theirs.rewards), strict=True
    ):
        np.testing.assert_allclose(mine, public, atol=1e-5)


def test_every_built_in_is_registered():
    assert {gymnasium.spec(name).kwargs["problem"] for name in REGISTERED} == {*BUILT_INS, "pump"}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", [name for name in REGISTERED if "Pump" not in name])
def test_gymnasium_accepts_it(name):
    check_env(gymnasium.make(name).unwrapped, skip_render_check=True)


def test_a_misspelt_name_gets_the_nearest():
    with pytest.raises(pl.PomdpError, match="Did you mean 'cheese'"):
        pl.make("chese")
    with pytest.raises(pl.PomdpError, match="Did you mean: `Tiger`"):
        pl.make("pomdp_learn/Tigr-v0", continuing=True)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["pump", "pomdp_learn/Pump-v0"])
def test_the_pump_shows_named_readings_with_gaps(name):
    log = pl.simulate(name, steps=600)
    assert log.actions.names == ("run", "service")
    assert log.table.names == ("vibration", "temperature", "pressure", "current", "shift")
    assert np.isnan(log.table.cells).any(axis=0).tolist() == [True, False, False, False, False]
    assert log.steps["time"].max() == 250
    assert pl.simulate(pl.make(name, continuing=True), steps=300).steps["time"].max() == 299


def test_the_pump_takes_its_actions_by_name_and_no_others():
    env = pl.make("pump", continuing=True)
    with pytest.raises(pl.PomdpError, match="call reset"):
        env.step(0)
    env.reset(seed=0)
    assert [env.step(action)[1] for action in ("run", "service", 0, 1)] == [1, -5, 1, -5]
    with pytest.raises(pl.PomdpError, match="unknown action 2"):
        env.step(2)
