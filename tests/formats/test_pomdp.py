import csv
import json
import subprocess
import sys
from contextlib import suppress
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
    uniform_policy,
)

import pomdp_learn as pl
from pomdp_learn.cli.main import main
from pomdp_learn.formats.cell_writes import ANY, CellWrites
from pomdp_learn.formats.pomdp_reader import parse_pomdp
from pomdp_learn.problems.catalogue import BUILT_INS

HEAD = "discount: 0.9\nstates: up down gone\nactions: wait go\nobservations: dim lit\n"
BODY = (
    "T: * identity\nT: go : up\n0 .5 5e-1\nT: go : down reset\nO: * uniform\nR: go : up : down : "
    "* 4\nR: * : down : * : lit - 2\n"
)


def read(text, **options):
    Path("m.pomdp").write_text(text, newline="")
    return pl.read_pomdp("m.pomdp", **options)


def digest(path):
    """Weighted sums of each table, as the file gives them."""
    parsed = parse_pomdp(path.read_bytes())
    states = len(parsed.names["states"])
    moved, emitted = (parsed.tables[letter].matrix() for letter in "TO")
    start = np.full(states, 1 / states) if parsed.start is None else parsed.start
    sums = {"start": start @ np.arange(1, states + 1)}
    for letter, table in (("T", moved.tocoo()), ("O", emitted.tocoo())):
        action, state = np.divmod(table.row.astype(np.int64), states)
        sums[letter] = table.data @ ((action + 1) * (state + 2) * (table.col + 3) % 97)
    steps = moved.tocoo()
    action, state = np.divmod(steps.row, states)
    seen = emitted[action * states + steps.col].tocoo()
    action, state = action[seen.row], state[seen.row]
    rewards = parsed.reward_sign * parsed.tables["R"].at(
        action, state, steps.col[seen.row], seen.col
    )
    return sums | {
        "R": (steps.data[seen.row] * seen.data * rewards) @ ((action + 1) * (state + 2) % 97)
    }


def test_every_public_model_has_its_digest(public_data):
    for name, known in json.loads((public_data / "corpus/digests.json").read_text()).items():
        path = public_data / "corpus" / name
        model = pl.read_pomdp(path)
        sizes = len(model.states), len(model.actions), len(model.emitted_names), model.discount
        assert sizes == tuple(
            known[key] for key in ("states", "actions", "observations", "discount")
        ), name
        assert digest(path) == pytest.approx(
            {key: known[key] for key in ("start", "T", "O", "R")}, rel=1e-4, abs=1e-4
        ), name


def test_every_probe_has_its_outcome(public_data):
    for row in csv.DictReader(
        (public_data / "probes/expected.tsv").read_text().splitlines(), delimiter="\t"
    ):
        path, outcome = public_data / "probes" / row["file"], "read"
        try:
            pl.read_pomdp(path)
        except pl.PomdpError:
            outcome = "refuse"
        assert outcome in row["outcome"], row["file"]
        if row["T"]:
            assert digest(path) == pytest.approx(
                {key: float(row[key]) for key in ("start", "T", "O", "R")}, abs=1e-4
            ), row["file"]


@given(
    st.lists(
        st.tuples(*[st.integers(ANY, size - 1) for size in (2, 3, 2)], st.sampled_from([0, 0.5, 1]))
    )
)
def test_the_last_write_wins(writes):
    table, dense = CellWrites((2, 3, 2)), np.zeros((2, 3, 2))
    for *index, value in writes:
        table.write(index, value)
        dense[tuple(slice(None) if at == ANY else at for at in index)] = value
    np.testing.assert_array_equal(table.matrix().toarray(), dense.reshape(6, 2))


@pytest.mark.parametrize(
    "respell",
    [
        str,
        lambda t: "\ufeff" + t.replace("\n", " # é\r\n"),
        lambda t: t.replace("\n", "\r"),
        lambda t: t.replace("\n", "\t"),
        lambda t: t.replace("discount", "Discount").replace(" : ", ":"),
    ],
)
def test_spellings_of_one_model(respell):
    model = read(respell(HEAD + BODY))
    assert model.dynamics().rewards.tolist() == [[0, 2], [-1, -1], [0, 0]]
    assert model.absorbing_states().tolist() == [False, False, True]


@pytest.mark.parametrize(
    ("ends", "count"),
    [((), 8), (["reset"], 12), (["reward=4"], 10), (["state=up"], 12), (["observation=lit"], 13)],
)
def test_named_episode_ends(ends, count):
    assert read(HEAD + BODY, ends=ends).outcomes.ends.sum() == count


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEAD + "T: og identity", "line 5: unknown action 'og'"),
        (HEAD + "T: go : up\n0,5 0,5 0", "line 6: expected value 1 of 3.*decimals with a point"),
        (HEAD + "OO: * uniform", "line 5: 'OO:' is not part"),
        (HEAD + BODY + "T: go : up : up 0.5", "action go, state up sums to 1.5"),
        (HEAD + "start: 0.5 0.5", "line 5: 'start:' needs 3"),
        ("states: 2\nactions: 2\nT: * identity", "MDP"),
        ("states: 2 1", "is a number"),
        ("", "'states:' must come"),
    ],
)
def test_errors_name_the_line_and_cause(text, message):
    with pytest.raises(pl.PomdpError, match=message):
        read(text)


@pytest.mark.skipif(sys.platform != "linux", reason="the memory cap is Linux's")
@pytest.mark.parametrize(
    "text",
    [
        "states: 2000000000",
        "states: 900000 actions: 5 observations: 2 T: * uniform",
        "states: 3000 actions: 1 observations: 3000 T: * : * : 0 0.5 T: * : * : 1 0.5 O: * uniform",
    ],
)
def test_huge_models_are_refused_within_two_gigabytes(text):
    Path("m.pomdp").write_text(text)
    command = 'ulimit -v 2000000; OPENBLAS_NUM_THREADS=1 exec "$0" -m pomdp_learn info m.pomdp'
    result = subprocess.run(["sh", "-c", command, sys.executable], capture_output=True, text=True)
    assert result.returncode == 2
    assert "the limit is" in result.stderr


@given(st.integers(0, 10**6), st.lists(st.text(max_size=4), min_size=3, max_size=3, unique=True))
def test_a_written_model_reads_back_with_the_same_values(seed, names):
    tables, rng = dense_tables(seed), np.random.default_rng(seed)
    tables |= {"rewards": rng.normal(size=(2, 3, 3, 2)), "ends": rng.random((2, 3, 3)) < 0.3}
    model = pl.Model.build(states=names, actions=["a0", "a1"], observations=["o0", "o1"], **tables)
    pl.write_pomdp(model, "m.pomdp")
    policy = controller_from(model, *random_controller_tables(seed))
    assert pl.evaluate(policy, "m.pomdp").value == pytest.approx(pl.evaluate(policy, model).value)


@pytest.mark.parametrize("name", BUILT_INS)
def test_built_ins_keep_their_value_when_written(name):
    pl.convert(name, "m.pomdp")
    delay = 0.95 if name == "t-maze" else 1
    written = pl.evaluate(uniform_policy("m.pomdp"), "m.pomdp").value
    assert written == pytest.approx(delay * pl.evaluate(uniform_policy(name), name).value)


WORDS = [
    *(HEAD + BODY).split(),
    "start",
    "start:",
    "include:",
    "exclude",
    "values:",
    "cost",
    "1e999",
    "nan",
    "-",
    "+",
    "7",
    "#",
    "\n",
    "²",
    "",
]


@given(
    st.lists(st.tuples(st.integers(0, 60), st.sampled_from(WORDS)), max_size=3), st.integers(20, 70)
)
def test_any_text_gives_a_model_or_our_error(edits, length):
    words = (HEAD + BODY).split()
    for at, word in edits:
        words[at % len(words)] = word
    with suppress(pl.PomdpError):
        model = read(" ".join(words[:length]))
        assert np.add.reduceat(
            model.outcomes.probability, model.outcomes.offsets[:-1]
        ) == pytest.approx(1)


def test_a_file_without_a_discount_is_asked_for_one_only_to_plan():
    model = read(HEAD.replace("discount: 0.9", "") + BODY)
    with pytest.raises(pl.PomdpError, match="no discount"):
        pl.solve(model)
    assert pl.solve(model, discount=0.5).lower > 0


def test_a_written_file_always_has_a_discount():
    model = read(HEAD.replace("discount: 0.9", "") + BODY)
    pl.write_pomdp(model, "assumed.pomdp")
    assert Path("assumed.pomdp").read_text().startswith("# The model has no discount")
    assert pl.read_pomdp("assumed.pomdp").discount == 0.95
    main(["convert", "m.pomdp", "given.pomdp", "--discount", "0.5"])
    assert Path("given.pomdp").read_text().startswith("discount: 0.5\n")


@pytest.mark.filterwarnings(
    "error::ResourceWarning", "error::pytest.PytestUnraisableExceptionWarning"
)
def test_the_file_is_closed():
    read(HEAD + BODY)


def test_a_reward_that_ends_episodes_is_matched_at_any_scale():
    model = read(HEAD + BODY.replace("* 4", "* 4e-9"), ends=["reward=4e-9"])
    assert model.outcomes.ends.sum() == 10


def test_ends_that_the_format_cannot_hold_are_refused():
    model = model_from(dense_tables(0), ends=lambda a, state, after, seen: state == seen)
    with pytest.raises(pl.PomdpError, match="cannot hold"):
        pl.write_pomdp(model, "m.pomdp")
