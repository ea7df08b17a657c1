import re
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pomdp_learn as pl


def table(variable, parents, *entries, tag="CondProb"):
    numbers = "ProbTable" if tag == "CondProb" else "ValueTable"
    rows = "".join(
        f"<Entry><Instance>{instance}</Instance><{numbers}>{values}</{numbers}></Entry>"
        for instance, values in entries
    )
    named = f"<Var>{variable}</Var><Parent>{parents}</Parent>"
    return f"<{tag}>{named}<Parameter>{rows}</Parameter></{tag}>"


def document(variables, start, moves, sensors, rewards):
    """One line for each section, from line 3."""
    sections = {
        "Discount": "0.5",
        "Variable": variables,
        "InitialStateBelief": start,
        "StateTransitionFunction": moves,
        "ObsFunction": sensors,
        "RewardFunction": rewards,
    }
    body = "".join(f"<{tag}>{text}</{tag}>\n" for tag, text in sections.items() if text)
    return f'<?xml version="1.0"?>\n<pomdpx version="1.0">\n{body}</pomdpx>'


def state(name, values, visible="false"):
    given = f"<NumValues>{values}</NumValues>"
    given = given if isinstance(values, int) else f"<ValueEnum>{values}</ValueEnum>"
    names = f'vnamePrev="{name}0" vnameCurr="{name}1"'
    return f'<StateVar {names} fullyObs="{visible}">{given}</StateVar>'


def counted(tag, name, count):
    return f'<{tag} vname="{name}"><NumValues>{count}</NumValues></{tag}>'


# A coin is tossed once, and each step pays 1 for naming it. The sensor is useless.
COIN = document(
    state("coin", "heads tails") + counted("ActionVar", "say", 2) + counted("ObsVar", "hum", 2),
    table("coin0", "null", ("-", "0.5 0.5")),
    table("coin1", "say coin0", ("* - -", "identity")),
    table("hum", "coin1", ("* -", "uniform")),
    table("pay", "say coin0", ("a0 heads", "1"), ("a1 tails", "1"), tag="Func"),
)
SEEN_COIN = COIN.replace('"false"', '"true"')


def read(text, name="m.pomdpx", **options):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return pl.read_pomdp(name, **options)


def without(text, *tags):
    return re.sub(rf"<({'|'.join(tags)}).*?</\1>", "", text)


def dense(model):
    """P(next state, observation | state, action), and that times the reward."""
    before, action, step = model.steps()
    sizes = len(model.states), len(model.actions), len(model.states), len(model.observations)
    tables = np.zeros((2, *sizes))
    weighted = step.probability, step.probability * step.reward
    tables[:, before, action, step.next_state, step.observation] = weighted
    return tables


@pytest.mark.parametrize(
    ("text", "observations", "value"),
    [
        (COIN, "o0 o1", 1),
        (without(COIN, "ObsVar", "ObsFunction"), "nothing", 1),
        (SEEN_COIN, "heads|o0 heads|o1 tails|o0 tails|o1 heads|start tails|start", 2),
        (SEEN_COIN.replace("0.5 0.5", "0 1"), "heads|o0 heads|o1 tails|o0 tails|o1", 2),
        (without(SEEN_COIN, "InitialStateBelief", "ObsVar", "ObsFunction"), "heads tails", 2),
    ],
    ids=["hidden", "no sensor", "visible", "known start", "an MDP"],
)
def test_a_visible_variable_is_seen_from_the_first_step(text, observations, value):
    model = read(text)
    assert model.emitted_names == tuple(observations.split())
    solution = pl.solve("m.pomdpx")
    assert (solution.lower, solution.upper) == pytest.approx((value, value), abs=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_factors_multiply_out_as_a_dense_product_does(seed):
    """x is visible. a, b are actions; x, y and X, Y the states before and after; p, q sensors."""
    rng = np.random.default_rng(seed)
    sizes = dict.fromkeys("ayYp", 2) | dict.fromkeys("bxXq", 3)
    names = {"x": "x0", "y": "y0", "X": "x1", "Y": "y1"}
    drawn = {}

    def factor(parents, children=""):
        shape = [sizes[letter] for letter in parents + children]
        values = rng.random(shape) * (rng.random(shape) < 0.7)
        if children:
            rows = values.reshape(-1, np.prod(shape[len(parents) :]))
            rows[:, 0] += 0.01
            rows /= rows.sum(axis=1, keepdims=True)
        drawn[parents + children] = values
        spelled = [" ".join(names.get(each, each) for each in part) for part in (children, parents)]
        entries = [("* " * len(shape), "0.25")] + [
            (f"{first} " + "- " * (len(shape) - 1), " ".join(map(str, rest.ravel())))
            for first, rest in enumerate(values)
        ]
        tag = "CondProb" if children else "Func"
        return table(spelled[0] or "pay", spelled[1] or "null", *entries, tag=tag)

    variables = state("y", 2) + state("x", 3, "true")
    variables += "".join(counted("ActionVar", name, sizes[name]) for name in "ab")
    variables += "".join(counted("ObsVar", name, sizes[name]) for name in "pq")
    model = read(
        document(
            variables,
            factor("x", "y") + factor("", "x"),
            factor("yXb", "Y") + factor("axy", "X"),
            factor("YbX", "qp"),
            factor("by") + factor("qaXx"),
        )
    )
    chances = np.einsum(
        "yXbY,axyX,YbXqp,XV->yxabYXVpq", drawn["yXbY"], drawn["axyX"], drawn["YbXqp"], np.eye(3)
    )
    paid = sum(np.einsum(f"yxabYXVpq,{f}->yxabYXVpq", chances, drawn[f]) for f in ("by", "qaXx"))
    expected = np.array([chances, paid]).reshape(2, 6, 6, 6, 18)
    np.testing.assert_allclose(dense(model)[..., :18], expected)
    np.testing.assert_allclose(model.start, (drawn["xy"].T * drawn["x"]).ravel())
    assert (model.states.names[1], model.actions.names[3]) == ("s0|s1", "a1|a0")


def test_a_table_may_have_many_parents():
    bits = [f"bit{i}_" for i in range(10)]
    model = read(
        document(
            "".join(state(bit, 2) for bit in bits) + counted("ActionVar", "go", 1),
            "".join(table(f"{bit}0", "null", ("*", "uniform")) for bit in bits),
            "".join(table(f"{bit}1", f"{bit}0", ("- -", "identity")) for bit in bits),
            "",
            table(
                "pay",
                " ".join(f"{bit}0" for bit in bits),
                ("* " * 9 + "s1", "1"),
                ("* " * 8 + "s1 *", "2"),
                tag="Func",
            ),
        )
    )
    assert model.dynamics().rewards.ravel().tolist() == [0, 1, 2, 2] * 256


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff\n  " + COIN.replace("\n", "<!-- é -->\r\n"),
        COIN.replace("<pomdpx", "<pomdpx xmlns:='a' xsi:b='c'"),  # as POMDPs.jl has written it
        COIN.replace("?>", ' encoding="ISO-8859-1"?>').replace("hum", "é").encode("latin-1"),
        COIN.replace("ValueTable", "ProbTable").replace("hum", "the hum"),
        COIN.replace("a1 tails", "1 1").replace("* -<", "* *<").replace("uniform", "5e-1"),
    ],
    ids=["padded", "odd namespaces", "latin-1", "loose names", "indices"],
)
def test_spellings_of_one_model_under_either_suffix(text):
    np.testing.assert_array_equal(dense(read(text, "m.pomdp")), dense(read(COIN)))


def test_episode_ends_can_be_named():
    assert read(COIN, ends=["reward=1"]).outcomes.ends.sum() == 4


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0.5 0.5", "0.5 0.6", r"line 5: P\(coin0\) sums to 1.1"),
        ("* - -", "a0 - -", r"line 6: P\(coin1 \| say = a1, coin0 = heads\) sums to 0"),
        ("0.5 0.5", "0,5 0,5", "line 5: expected a finite number in <ProbTable>, found '0,5'"),
        ("0.5 0.5", "1.5 -0.5", "cannot be negative"),
        ("0.5 0.5", "1", "needs 2 numbers here, not 1"),
        ("a1 tails", "a1 tail", "line 8: unknown value of coin0 'tail'. Did you mean 'tails'"),
        ("a1 tails", "tails", "a value for each of say coin0"),
        ("* - -", "* * -", "'identity' needs"),
        ("<Parent>coin1", "<Parent>coin0", "may name say, coin1, hum here, but not 'coin0'"),
        ("say coin0", "say say", "named twice"),
        ("<Parameter>", '<Parameter type="DD">', 'type="DD" is not read'),
        ("heads tails", "heads heads", "'heads' is listed twice"),
        ('"hum"', '"say"', "a vname of its own"),
        ('"false"', '"yes"', "true or false"),
        (">0.5<", ">1.5<", "line 3: the discount must be"),
        ("<Discount>", "<Horizon/><Discount>", "but not <Horizon>"),
        ("</Variable>", state("die", 6) + "</Variable>", "one table for die1, not 0"),
        ("pomdpx", "Policy", "no POMDPX model"),
        ("</pomdpx>", "", "line 9: the XML cannot be read: no element found"),
        ("<pomdpx", '<!DOCTYPE pomdpx [<!ENTITY a "b">]><pomdpx', "line 2: .*document type"),
    ],
)
def test_errors_name_the_line_and_cause(old, new, message):
    with pytest.raises(pl.PomdpError, match=f"^m.pomdpx.*{message}"):
        read(COIN.replace(old, new))


def test_variables_that_depend_on_each_other_are_refused():
    loop = table("a1", "b1", ("- -", "identity")) + table("b1", "a1", ("- -", "identity"))
    variables = state("a", 2, "true") + state("b", 2, "true") + counted("ActionVar", "go", 2)
    with pytest.raises(pl.PomdpError, match="depends on itself"):
        read(document(variables, "", loop, "", " "))


def test_a_missing_file_is_not_taken_for_a_problems_name():
    with pytest.raises(pl.PomdpError, match="gone.pomdpx: No such file"):
        pl.make("gone.pomdpx")


def noise(*sizes):
    names = [f"v{i}_" for i in range(len(sizes))]
    return document(
        "".join(map(state, names, sizes)) + counted("ActionVar", "go", 2),
        "".join(table(f"{name}0", "null", ("-", "uniform")) for name in names),
        "".join(table(f"{name}1", "go", ("* -", "uniform")) for name in names),
        "",
        " ",
    )


@pytest.mark.parametrize(
    "text",
    [noise(10**30), noise(*[2] * 40), noise(*[1] * 300), noise(10, 1000), "<a>" * 1000],
    ids=["values", "states", "variables", "entries", "depth"],
)
def test_huge_models_are_refused(text):
    with pytest.raises(pl.LimitError, match="the limit is"):
        read(text)


PIECES = re.findall(r"<[^>]*>|[^<\s]+", SEEN_COIN)


@given(st.lists(st.tuples(st.integers(0, len(PIECES) - 1), st.sampled_from(PIECES)), max_size=2))
def test_any_edit_gives_a_model_or_our_error(edits):
    pieces = list(PIECES)
    for at, piece in edits:
        pieces[at] = piece
    with suppress(pl.PomdpError):
        assert dense(read(" ".join(pieces)))[0].sum(axis=(2, 3)) == pytest.approx(1)


@pytest.mark.parametrize("name", ["Tiger", "Hallway", "TagAvoid"])
def test_public_files_agree_with_their_twins(public_data, name):
    factored, flat = (
        pl.read_pomdp(public_data / f"corpus/pomdpx/{name}.{suffix}")
        for suffix in ("pomdpx", "pomdp")
    )
    (before, _, ours), theirs = factored.steps(), flat.steps()[2]
    differs = (
        (ours.next_state != theirs.next_state)
        | (ours.observation % len(flat.emitted_names) != theirs.observation)
        | (abs(ours.probability - theirs.probability) > 1e-5)
    )
    # In four of its 870 states, the two TagAvoid files themselves give the target other moves.
    assert set(before[differs]) == ({589, 773, 834, 837} if name == "TagAvoid" else set())
    np.testing.assert_allclose(factored.start, flat.start, atol=1e-6)
    np.testing.assert_allclose(factored.dynamics().rewards, flat.dynamics().rewards, atol=1e-5)


def test_rock_sample_pays_ten_for_driving_east(public_data):
    env = pl.make(public_data / "corpus/pomdpx/RockSample_7_8.pomdpx")
    assert (len(env.model.states), len(env.model.actions)) == (12_800, 13)
    env.reset(seed=0)
    steps = [env.step("ame")[1:3] for _ in range(7)]
    assert steps == [(0, False)] * 6 + [(10, True)]
