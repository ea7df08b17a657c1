import json
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import (
    controller_from,
    dense_tables,
    model_from,
    random_controller_tables,
    same_policy,
    uniform_policy,
)

import pomdp_learn as pl
from pomdp_learn.core import archive, limits
from pomdp_learn.data.alphabet import Alphabet


@given(st.integers(0, 1000), st.integers(1, 4))
def test_a_controller_saves_and_loads(seed, nodes):
    policy = controller_from(model_from(dense_tables(0)), *random_controller_tables(seed, nodes))
    policy.save("policy.npz")
    loaded = pl.load("policy.npz")
    assert same_policy(policy, loaded)
    assert (loaded.actions, loaded.observations) == (policy.actions, policy.observations)


def test_the_actor_listens_until_it_is_sure():
    actor = pl.solve("tiger", threads=1).policy.actor()
    assert [actor.reset(2), actor.step(0, -1), actor.step(0, -1), actor.step(0, -1)] == [0, 0, 0, 2]


def test_the_actor_refuses_bad_calls():
    actor = uniform_policy("tiger").actor()
    with pytest.raises(pl.PomdpError, match="reset"):
        actor.step(0, 0)
    actor.reset(2)
    with pytest.raises(pl.PomdpError, match="unknown observation 7"):
        actor.step(7, 0)
    with pytest.raises(pl.PomdpError, match="finite"):
        actor.step(0, float("nan"))


def test_after_an_impossible_observation_the_belief_starts_from_what_could_explain_it():
    env = pl.make("t-maze-3")
    actor = pl.solve(env, threads=1).policy.actor()
    first, second = actor.reset("sign-north"), actor.step("junction", 0)
    assert env.model.actions.names[first] == "east"
    assert env.model.actions.names[second] in ("north", "south")


@pytest.mark.parametrize("label", ["y", None, np.nan, np.float32("nan"), ("y", np.nan)])
def test_a_label_that_the_log_lacked_is_warned_of_and_passed_over(label):
    policy = pl.Controller.uniform(Alphabet.of(["go"]), Alphabet.of(["x"], open_ended=True))
    with pytest.warns(pl.PomdpWarning, match=r"('y'|None)\)? was not in the log"):
        assert policy.actor().reset(label) == "go"


def test_a_policy_is_matched_to_a_problem_by_name():
    policy = pl.solve("tiger", threads=1).policy
    backwards = (
        Alphabet.numbered(part.names[::-1]) for part in (policy.actions, policy.observations)
    )
    assert pl.evaluate(policy.relabelled(*backwards), "tiger").value == pytest.approx(
        3.770, abs=1e-3
    )
    with pytest.raises(pl.PomdpError, match="another problem"):
        pl.evaluate(policy, "shuttle")


def test_moves_that_leave_the_nodes_are_refused():
    policy = uniform_policy("tiger")
    with pytest.raises(pl.PomdpError, match="do not fit"):
        replace(policy, moves=policy.moves._replace(target=policy.moves.target + 1))


@given(st.data())
def test_a_damaged_file_loads_unchanged_or_is_refused(data):
    policy, path = uniform_policy("tiger"), Path("policy.npz")
    policy.save(path)
    content = path.read_bytes()
    at = data.draw(st.integers(0, len(content) - 1))
    path.write_bytes(
        content[:at]
        + data.draw(st.binary(max_size=3))
        + content[at + data.draw(st.sampled_from([1, 10**6])) :]
    )
    try:
        assert same_policy(pl.load(path), policy)
    except pl.PomdpError as error:
        assert "policy.npz" in str(error)


def test_foreign_newer_and_pickled_files_are_refused():
    np.savez("foreign.npz", x=np.zeros(3))
    np.savez("pickled.npz", header=np.array([print], object))
    np.savez("newer.npz", header=np.frombuffer(json.dumps({"version": 99}).encode(), np.uint8))
    archive.save("other.npz", "checkpoint", None)
    for name, message in [
        ("foreign", "not a pomdp-learn"),
        ("pickled", "not a pomdp-learn"),
        ("newer", "upgrade"),
        ("other", "saved checkpoint"),
        ("absent", "No such file"),
    ]:
        with pytest.raises(pl.PomdpError, match=message):
            pl.load(f"{name}.npz")


def test_a_file_that_unpacks_hugely_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "EXPANSION_BYTES", 100_000)
    with zipfile.ZipFile("bomb.npz", "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr("header.npy", bytes(1_000_000))
    with pytest.raises(pl.LimitError, match="unpacked"):
        pl.load("bomb.npz")


def test_a_failed_write_leaves_the_old_file():
    Path("kept").write_text("old")
    with pytest.raises(OSError, match="No space"), archive.replacing("kept") as file:
        file.write(b"new")
        raise OSError(28, "No space left on device")
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [("kept", "old")]
