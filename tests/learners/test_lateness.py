import numpy as np
import pytest
from support import first_actions

import pomdp_learn as pl
from pomdp_learn.learners.latent.lateness import Lateness

WAIT, DELIVER, DETOUR = "wait", "deliver", "detour"


def deliveries(pay):
    """The logger delivers from the depot only after a long wait, and else takes a detour."""
    rows = []
    for episode in range(200):
        waits = episode % 7 + 20 * (episode % 2)
        route = [("depot", WAIT)] * waits
        route += [("depot", DELIVER)] if episode % 2 else [("depot", DETOUR), ("road", DELIVER)]
        for time, (place, action) in enumerate(route):
            is_last = time == len(route) - 1
            rows.append((episode, place, action, pay(time) if is_last else 0, is_last))
    names = "episode", "observation", "action", "reward", "terminated"
    return pl.read_log(dict(zip(names, map(list, zip(*rows, strict=True)), strict=True)))


def test_a_way_to_finish_is_not_blamed_for_having_been_taken_late():
    log = deliveries(lambda time: 100 - 2 * time)
    assert Lateness.of(log.steps).slope == pytest.approx(-2)
    run = pl.fit(log, pl.Latent(cautious=False), discount=0.99)
    assert first_actions(run.policy, ["depot"]) == [DELIVER]


@pytest.mark.parametrize("noise", [0, 10])
def test_rewards_that_time_does_not_explain_are_left_alone(noise):
    rng = np.random.default_rng(0)
    log = deliveries(lambda time: (50.1 if time > 10 else 90.7) + noise * rng.normal())
    assert Lateness.of(log.steps) is None
