"""`explain` and report.html: right in their figures, safe with labels, and no risk to a run."""

import itertools
import json
import shutil
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from row_support import by_sign, lookup
from support import ROOT, controller_from, dense_tables, model_from, random_controller_tables

import pomdp_learn as pl
from pomdp_learn.cli.main import main
from pomdp_learn.data.symbols import NO_EDGES
from pomdp_learn.report.evidence import Evidence
from pomdp_learn.report.layout import Arrow, Place, arrange
from pomdp_learn.report.nodes import action_worth, node_values
from pomdp_learn.report.page import run_page

SEEN = {
    "start": "$x^$ {{ 7*7 }}",
    "tiger-left": "</script><script>a</script>",
    "tiger-right": "שלום",
}
DONE = {
    "listen": "</style></svg><img src=x>",
    "open-left": "\x1b[2J\u202e",
    "open-right": "w" * 5000,
}


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def log():
    return pl.simulate("tiger", steps=3000, seed=100)


@pytest.fixture(scope="module")
def fitted(log, tmp_path_factory):
    """Tiger, with awkward labels."""
    steps, folder = log.steps, tmp_path_factory.mktemp("tiger") / "run"
    table = {
        "episode": np.cumsum(steps["time"] == 0),
        "observation": [SEEN[log.observations.names[at]] for at in steps["observation"]],
        "action": [DONE[log.actions.names[at]] for at in steps["action"]],
        "reward": steps["reward"],
        "terminated": steps["terminated"],
    }
    return pl.fit(table, out=folder), folder


def test_the_states_and_nodes_are_tigers(fitted):
    explanation = pl.explain(fitted[0])
    named = {state.name: state for state in explanation.states}
    sides = [named.pop(f"mostly {SEEN[side]}") for side in ("tiger-left", "tiger-right")]
    assert named.keys() <= {"the start"}
    for state in sides:
        assert state.share == pytest.approx(sides[0].share, abs=0.05)
        assert state.lasts == pytest.approx(1.5, abs=0.15)  # a third of actions are to listen
        rewards = sorted(effect.reward for effect in state.effects)
        assert rewards == pytest.approx([-100, -1, 10], abs=3)
    for node in explanation.nodes:
        if not node.action.startswith("</style>"):  # it opens the door without the tiger
            behind = "tiger-right" if node.action == DONE["open-left"] else "tiger-left"
            assert dict(node.believes)[f"mostly {SEEN[behind]}"] > 0.93
        assert max(node.worth, key=node.worth.get) == node.action
    assert sum(node.share for node in explanation.nodes) == pytest.approx(1)


def test_a_policy_with_another_encoder_is_not_followed_on_the_models_symbols():
    rng = np.random.default_rng(100)
    heat, noise, action = *rng.uniform(-1, 1, (2, 600)), rng.integers(2, size=600)
    table = {"heat": heat, "noise": noise, "action": action, "reward": 1 * (action == (heat > 0))}
    log = pl.read_log(table, columns={"observation": ["heat", "noise"]}, one_step=True)
    run = pl.fit(log, one_step=True)
    assert "a ring is" in run_page(run.explanation, "")
    older = lookup(run.policy.actions, by_sign(log.table, "noise"), [0, 1])
    found = pl.explain(replace(run, policy=older, held_out=None))
    timeline = found.findings.evidence.timeline
    assert all("heat" in lane.name for lane in timeline.observations)
    assert not any(any(lane.levels) for lane in timeline.advised) and not found.nodes
    assert found.summary()["columns"]["used"] == ("noise",)
    assert "tested earlier" in str(found) and "a ring is" not in run_page(found, "")


def test_an_opened_run_shows_and_explains_itself(fitted):
    saved = pl.load_run(fitted[1])
    assert fitted[0].explanation.headline.title in saved._repr_html_()
    assert str(pl.explain(saved)) == str(pl.explain(fitted[0]))


def test_the_worth_of_actions_matches_a_dense_calculation():
    tables, (start, choices, moves) = dense_tables(1), random_controller_tables(1)
    model = model_from(tables, discount=0.9)
    step = np.einsum("ast,ato->asto", tables["transitions"], tables["emissions"])
    dynamics, values = model.dynamics(), np.zeros((2, 3))
    for _ in range(300):
        ahead = np.einsum("asto,aonm,mt->nsa", step, moves, values)
        values = np.einsum("na,nsa->ns", choices, dynamics.rewards + 0.9 * ahead)
    found = node_values(controller_from(model, start, choices, moves), dynamics)
    assert found == pytest.approx(values)
    belief = np.array([0.2, 0.0, 0.8])
    best = np.einsum("s,asto,nt->aon", belief, step, values).max(axis=2).sum(axis=1)
    assert action_worth(dynamics, found, belief) == pytest.approx(
        belief @ dynamics.rewards + 0.9 * best
    )


def test_departures_count_the_logs_own_steps(fitted, log):
    evidence = fitted[0].explanation.findings.evidence
    first = log.steps[log.steps["time"] == 0]
    listened = np.count_nonzero(first["action"] == log.actions.names.index("listen"))
    (at_start,) = (found for found in evidence.departures if found.situation == SEEN["start"])
    assert (at_start.steps, at_start.taken) == (len(first), listened)
    assert evidence.disagreement == pytest.approx(2 / 3, abs=0.03)
    random = fitted[0].hidden_model.task.random_policy()
    assert not Evidence.of(fitted[0].experience, random, None, True).departures


def test_held_out_steps_do_not_reach_the_refitted_model(fitted):
    model, steps = fitted[0].hidden_model, fitted[0].experience.steps.copy()
    held = np.cumsum(steps["time"] == 0) % 3 == 0
    honest = model.without(steps, held).rewards
    steps["reward"][held & (steps["reward"] == 10)] = -100
    assert model.without(steps, held).rewards == pytest.approx(honest, abs=0.5)
    assert model.without(steps, ~held).rewards.max() < 0


def test_the_check_of_rewards_tells_a_good_model_from_none(fitted):
    check = fitted[0].explanation.findings.evidence.reward_check
    assert 500 < check.steps < 1000 and check.error < check.plain_error
    assert np.mean([group.is_met for group in check.groups]) > 0.6


def test_labels_stay_text(fitted):
    run, folder = fitted
    shown = [thing._repr_html_() for thing in (run, run.policy, run.hidden_model, run.explanation)]
    for source in (*shown, (folder / "report.html").read_text(encoding="utf-8")):
        page = Page(source)
        assert not page.tags & {"script", "img", "link"} and not page.attributes & {"src", "href"}
        assert "</script>" in page.text and "\u2067שלום\u2069" in page.text
        assert not {"\x1b", "\u202e"} & set(source) and "w" * 200 not in source
    assert SEEN["start"] in page.text
    assert "\x1b" not in str(run.explanation)


def test_a_folder_explains_itself_without_the_log(fitted, capsys):
    run, folder = fitted
    main(["explain", str(folder), "--json", "--out", "again.html"])
    summary = json.loads(capsys.readouterr().out)
    assert summary == json.loads(json.dumps(pl.explain(run).summary()))
    assert [state["name"] for state in summary["states"]] in map(
        list, itertools.permutations(run.hidden_model.states)
    )
    assert Path("again.html").read_bytes() == run.report.read_bytes()
    for out in ("again.html", "log.csv"):
        with pytest.raises(SystemExit):
            main(["explain", str(folder), "--out", out])


def test_a_belief_policy_is_drawn_by_its_states(fitted):
    run = fitted[0]
    dynamics = run.hidden_model.dynamics(NO_EDGES)
    plan = pl.BeliefPolicy.of(
        dynamics, dynamics.rewards.T, np.arange(3), **run.hidden_model.task.policy_fields
    )
    explanation = replace(run, policy=plan).explanation
    assert not explanation.nodes and all(state.policy_actions for state in explanation.states)
    assert "usual action there" in run_page(explanation, "")


@pytest.mark.parametrize(("stored", "words"), [("fit", "No verdict"), ("learn", "How it learned")])
def test_a_version_1_folder_says_what_it_can(stored, words):
    text = str(pl.explain(ROOT / "tests/stored/version-1" / stored, "old.html"))
    assert "node 0" in text and "0.1.0 kept neither" in text
    assert words in Path("old.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("damage", ["", "[]", '{"value": 1}'])
def test_damaged_results_are_named(damage):
    shutil.copytree(ROOT / "tests/stored/version-1/fit", "run", copy_function=shutil.copy)
    Path("run/result.json").write_text(damage)
    with pytest.raises(pl.PomdpError, match="result.json"):
        pl.explain("run")


def test_a_failure_to_draw_does_not_lose_the_run(monkeypatch):
    for name in ("run_page", "plot_run"):
        monkeypatch.setattr(f"pomdp_learn.workflows.folder.{name}", lambda *_: 1 / 0)
    with pytest.warns(pl.PomdpWarning, match="could not be drawn .ZeroDivisionError"):
        run = pl.learn("tiger", pl.RPR(regions=2, iterations=2), steps=20, out="run")
    assert "could not be made" in run.report.read_text()
    assert pl.explain("run").headline.title == "Not ready to use"


def test_nothing_overlaps_in_a_drawing():
    rng = np.random.default_rng(0)
    for _ in range(10):
        start = Place.label(["start"])
        boxes = [Place.box(["x" * rng.integers(1, 20)], ["node"]) for _ in range(6)]
        pairs = {(rng.choice([start, *boxes]), rng.choice(boxes)) for _ in range(14)}
        arrows = [Arrow(*pair, Place.label(["y" * rng.integers(1, 20)] * 3)) for pair in pairs]
        width, height = arrange(start, boxes, arrows)
        places = [start, *boxes, *(arrow.label for arrow in arrows)]
        for one in places:
            assert one.width / 2 <= one.x <= width - one.width / 2
            assert one.height / 2 <= one.y <= height - one.height / 2
        for one, other in itertools.combinations(places, 2):
            assert (
                2 * abs(one.x - other.x) >= one.width + other.width
                or 2 * abs(one.y - other.y) >= one.height + other.height
            )
