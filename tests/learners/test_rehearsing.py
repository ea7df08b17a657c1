from dataclasses import replace

import numpy as np

from pomdp_learn.data.alphabet import Alphabet
from pomdp_learn.data.columns import Column, ObservationTable
from pomdp_learn.data.experience import STEP, joined
from pomdp_learn.learners.latent.rehearsing import goal_is_far, quickest
from pomdp_learn.policies.encoder import Encoder
from pomdp_learn.policies.features import Thresholds
from pomdp_learn.policies.task import Task

PLACES = 60
TABLE = ObservationTable((Column("x"), Column("y")), np.c_[np.arange(PLACES), np.zeros(PLACES)])
GRID = Encoder.of([Thresholds("x", np.arange(PLACES) + 0.5), Thresholds("y", np.ones(1))], TABLE)
TASK = Task(Alphabet.of(["wait", "go", "new"]), GRID.symbols, encoder=GRID)


def corridor(length):
    """An episode that waits once at each place, and then goes on."""
    steps = np.zeros(2 * length, STEP)
    steps["time"], steps["reward"] = np.arange(2 * length), -1
    steps["observation"], steps["action"] = np.divmod(steps["time"], 2)
    steps["next_observation"] = steps["observation"] + steps["action"]
    steps["terminated"][-1] = True
    return steps


def test_a_goal_is_far_only_if_nothing_on_the_way_gives_a_hint():
    far, hinted, surviving = corridor(50), corridor(50), corridor(50)
    hinted["reward"][7], surviving["reward"] = 0, 1
    assert goal_is_far(far, TASK) and goal_is_far(far[:-1], TASK)
    assert not any(goal_is_far(steps, TASK) for steps in (hinted, surviving, corridor(5)))
    assert not goal_is_far(far, replace(TASK, encoder=Encoder.of_distinct(TABLE, "xy")))


def test_the_plan_takes_the_known_route_unless_it_explores():
    steps = joined(*[corridor(50)] * 20)
    for explores, action in ((False, 1), (True, 2)):
        chances = quickest(steps, TASK, explores).probabilities_along(steps[:1])
        assert chances.argmax() == action
