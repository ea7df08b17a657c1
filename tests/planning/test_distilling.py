import numpy as np

import pomdp_learn as pl
from pomdp_learn.data.alphabet import Alphabet
from pomdp_learn.models.dynamics import Dynamics
from pomdp_learn.models.moves import build_moves
from pomdp_learn.planning.distilling import distil


def test_an_action_that_a_guard_forbids_in_a_stream_stays_untaken():
    """Going on is worth 5 / (1 - 0.99) = 500, and the guard's end pays a little less."""
    dynamics = Dynamics(
        build_moves(2, (0, 0, 0, np.ones(1)), (2, 0, 0, np.ones(1))), np.array([[5.0, 499]]), 0.99
    )
    plan = pl.BeliefPolicy.of(
        dynamics,
        np.array([[500.0]]),
        np.array([0]),
        actions=Alphabet.of(["go", "forbidden"]),
        observations=Alphabet.of(["x"]),
        continuing=True,
        planned_discount=0.99,
    )
    assert distil(plan).controller.actor().reset("x") == "go"
