"""What every family must do, with the policies and the models that it makes."""

import functools
from dataclasses import dataclass

import numpy as np
import pytest
from support import covers, same_policy

import pomdp_learn as pl
from pomdp_learn.learners.family import Family, Fitted
from pomdp_learn.learners.from_log import from_log
from pomdp_learn.learners.registry import METHODS
from pomdp_learn.offpolicy.simulation import simulate
from pomdp_learn.workflows.datasets import dataset_of

FAMILIES = [kind() for kind in METHODS.values() if issubclass(kind, Family)]
each_family = pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.name)


@functools.cache
def matching():
    """Episodes of three steps, in which an action pays if it is the one that is shown."""
    rng = np.random.default_rng(0)
    seen, action = rng.integers(2, size=(2, 600))
    log = {"episode": np.arange(600) // 3, "observation": seen, "action": action}
    log |= {"reward": 1.0 * (seen == action), "probability": np.full(600, 0.5)}
    return dataset_of(pl.read_log(log), False, discount=1, continuing=False, seed=0)[0]


@functools.cache
def fitted(family, fold):
    return family.fit(matching().parts[fold])


@dataclass(frozen=True)
class Memorising(Family):
    """Records the rewards that each of its fits was shown."""

    name, shown = "memorising", []

    def fit(self, data):
        self.shown.append(data.steps["reward"])
        return Fitted({"first": data.task.constant_policy(0)})


@each_family
def test_it_finds_a_plain_gain_and_shows_it(family):
    data = matching()
    found = from_log(data, [family])
    along = found.policy.player(data.observed).along(data.steps, data.allowed)
    truth = 3 * along[np.arange(600), data.steps["observation"]].mean()
    assert truth > 2.5 and found.held_out.verdict == "better" and covers(found.estimate, truth)


@each_family
def test_a_fit_depends_on_nothing_but_its_data(family):
    one, again = fitted(family, 0), family.fit(matching().parts[0])
    assert one.policies.keys() == again.policies.keys() == fitted(family, 1).policies.keys()
    assert all(map(same_policy, one.policies.values(), again.policies.values()))


@each_family
def test_its_policies_play_step_by_step_as_they_do_along_a_log(family):
    data = matching()
    steps, unmasked = data.steps.reshape(-1, 3), data.allowed[:200]
    for policy in fitted(family, 0).policies.values():
        player = policy.player(data.observed)
        along = player.along(data.steps, data.allowed).reshape(200, 3, 2)
        assert along.sum(axis=2) == pytest.approx(1)
        memory = player.initial(steps["observation"][:, 0])
        for time, now in enumerate(steps.T):
            assert player.probabilities(memory, unmasked) == pytest.approx(along[:, time], abs=1e-5)
            if time < 2:
                memory = player.update(
                    memory, now["action"], now["reward"], now["next_observation"]
                )


@each_family
def test_its_policies_obey_a_mask_and_survive_saving(family):
    data, only_second = matching(), np.tile([False, True], (600, 1))
    for policy in fitted(family, 0).policies.values():
        assert policy.player(data.observed).along(data.steps, only_second)[:, 1] == pytest.approx(1)
        policy.save("policy.npz")
        assert same_policy(pl.load("policy.npz"), policy)


@each_family
def test_its_models_forecast_a_policy_that_they_did_not_make(family):
    data = matching()
    (simulator,) = fitted(family, 0).simulators(data.parts[1])
    found = simulate(simulator, data.task.random_policy().player(data.observed))
    assert found.value.value == pytest.approx(1.5, abs=0.05) and found.unsupported == 0
    assert simulator.misfit < 0.01


def test_the_family_with_the_evidence_wins_and_hands_over_its_model():
    found = from_log(matching(), [Memorising(), pl.Latent()])
    assert found.held_out.verdict == "better" and found.hidden_model.size == 2
    whole, *halves = Memorising.shown[-3:]
    assert len(whole) == 600 and [len(half) for half in halves] == [300, 300]


def test_a_family_that_cannot_act_is_refused_by_learn():
    with pytest.raises(pl.PomdpError, match="memorising learns only from a log"):
        pl.learn("tiger", Memorising())


def test_a_family_whose_names_change_with_the_fold_is_told_so(monkeypatch):
    def fit(_, data):
        return Fitted({str(len(data.steps)): data.task.constant_policy(0)})

    monkeypatch.setattr(Memorising, "fit", fit)
    with pytest.raises(pl.PomdpError, match="same names for each fold"):
        from_log(matching(), [Memorising()])
