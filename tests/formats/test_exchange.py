from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import controller_from, dense_tables, model_from, uniform_policy

import pomdp_learn as pl
from pomdp_learn.formats import solver_policies as files

MODEL = model_from(dense_tables(0))


@pytest.mark.parametrize(
    ("file", "value"),
    [
        ("tiger.95.alpha", 19.3714),
        ("tiger.95.pg", 19.3714),
        ("tiger.95.policy", 19.3714),
        ("cheese.95.pg", 3.4862),
        ("cheese.95.alpha", 3.4862),
        ("cheese.95.policy", 3.4862),
        ("loadunload.pg", 4.5633),
        ("shuttle.95.policy", 32.8897),
    ],
)
def test_other_solvers_policies_are_worth_what_they_state(file, value, public_data):
    problem = public_data / "corpus" / Path(file).with_suffix(".pomdp")
    assert pl.evaluate(
        pl.load(public_data / "policies" / file, problem), problem
    ).value == pytest.approx(value, abs=1e-3)


def test_an_unconverged_graph_is_detected(public_data):
    with pytest.raises(pl.PomdpError, match="worth -164.5.*states 2.31"):
        pl.load(public_data / "policies/tiger.95.h3.pg", public_data / "corpus/tiger.95.pomdp")


@pytest.mark.parametrize("suffix", ["npz", "alpha", "pg", "policy"])
@pytest.mark.parametrize(("name", "value"), [("tiger", 3.770), ("shuttle", 8.127)])
def test_an_exported_policy_keeps_its_value_on_the_exported_model(name, value, suffix):
    pl.convert(name, "m.pomdp")
    pl.save(pl.solve(name).policy, f"p.{suffix}", name)
    for problem in (name, "m.pomdp"):
        assert pl.evaluate(pl.load(f"p.{suffix}", problem), problem).value == pytest.approx(
            value, abs=1e-3
        )


def test_an_imported_policy_serves_as_an_oracle():
    pl.save(pl.solve("shuttle").policy, "p.policy", "shuttle")
    assert (
        pl.learn(
            "shuttle", pl.DualRPR(u1=20), episodes=100, oracle=pl.load("p.policy", "shuttle")
        ).value
        > 7.8
    )


@given(st.lists(st.lists(st.floats(-1e90, 1e90), min_size=3, max_size=3), min_size=1, max_size=4))
def test_vectors_read_back_exactly(vectors):
    actions = np.arange(len(vectors)) % 2
    for write, read in (
        (files.write_alpha, files.read_alpha),
        (files.write_sarsop, files.read_sarsop),
    ):
        write("file", np.array(vectors), actions)
        assert [part.tolist() for part in read("file", MODEL)] == [vectors, actions.tolist()]


@given(st.integers(0, 10**6))
def test_a_graph_reads_back_started_at_its_best_node(seed):
    rng = np.random.default_rng(seed)
    choices, moves = np.eye(2)[rng.integers(2, size=3)], np.eye(3)[rng.integers(3, size=(2, 2, 3))]
    policies = [controller_from(MODEL, start, choices, moves) for start in np.eye(3)]
    pl.save(policies[0], "p.pg", MODEL)
    best = max(pl.evaluate(policy, MODEL).value for policy in policies)
    assert pl.evaluate(pl.load("p.pg", MODEL), MODEL).value == pytest.approx(best)


def test_what_a_format_cannot_hold_is_refused():
    with pytest.raises(pl.PomdpError, match="stochastic"):
        pl.save(uniform_policy("tiger"), "p.pg", "tiger")
    with pytest.raises(pl.PomdpError, match="acts on rewards"):
        pl.save(pl.solve("tiger", observe_rewards=True).policy, "p.alpha", "tiger")
    Path("p.policy").write_text('<!DOCTYPE p [<!ENTITY a "b">]><p>&a;</p>')
    with pytest.raises(pl.PomdpError, match="document type"):
        pl.load("p.policy", "tiger")


@pytest.mark.filterwarnings("ignore::pomdp_learn.PomdpWarning")
@pytest.mark.parametrize("suffix", ["alpha", "pg", "policy"])
@given(at=st.integers(0, 5000), junk=st.text('<>"-X9e \n\0', max_size=3))
def test_any_text_gives_a_policy_or_our_error(suffix, at, junk):
    path, moves = Path(f"p.{suffix}"), np.tile(np.eye(2), (2, 2, 1, 1))
    pl.save(controller_from(MODEL, np.eye(2)[0], np.eye(2), moves), path, MODEL)
    text = path.read_text()
    at %= len(text)
    path.write_text(text[:at] + junk + text[at + 1 :])
    with suppress(pl.PomdpError):
        assert pl.load(path, MODEL).actor().reset("start") in (0, 1)
