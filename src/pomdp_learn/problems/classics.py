"""Small problems that are not mazes."""

from pomdp_learn.models.model import Model
from pomdp_learn.problems.rules import Probabilities, evenly, from_rules


def tiger(continuing: bool) -> Model:
    """Listen for the tiger, then open the other door (Kaelbling, Littman and Cassandra)."""
    sides = ["tiger-left", "tiger-right"]

    def see(action: str, side: str) -> Probabilities:
        if action != "listen":
            return evenly(sides)
        return {heard: 0.85 if heard == side else 0.15 for heard in sides}

    def pay(side: str, action: str, *_: object) -> float:
        if action == "listen":
            return -1
        return -100 if action.split("-")[1] == side.split("-")[1] else 10

    return from_rules(
        states=sides,
        actions=["listen", "open-left", "open-right"],
        observations=sides,
        start=evenly(sides),
        move=lambda side, action: {side: 1} if action == "listen" else evenly(sides),
        see=see,
        pay=pay,
        ends=lambda _, action, *__: action != "listen" and not continuing,
    )


def shuttle(continuing: bool) -> Model:
    """Back a shuttle into the station that it visited least recently (Chrisman)."""
    # "old" is the station last visited and "new" the other; "-in" faces it and "-out" does not.
    views: dict[str, Probabilities] = {
        "docked-new": {"docked-new": 1},
        "old-in": {"see-old": 1},
        "space-to-old": {"see-old": 0.7, "see-nothing": 0.3},
        "new-out": {"see-nothing": 1},
        "old-out": {"see-nothing": 1},
        "space-to-new": {"see-new": 0.7, "see-nothing": 0.3},
        "new-in": {"see-new": 1},
        "docked-old": {"docked-old": 1},
    }
    # For each place: where turning leads, where going forward leads, and where backing up may.
    docked = ("old-in", "old-out", {"docked-old": 1})
    routes: dict[str, tuple[str, str, Probabilities]] = {
        "docked-new": docked,
        "docked-old": docked,
        "old-in": ("old-out", "old-in", {"old-in": 0.4, "space-to-old": 0.3, "old-out": 0.3}),
        "new-in": ("new-out", "new-in", {"new-in": 0.4, "space-to-new": 0.3, "new-out": 0.3}),
        "old-out": ("old-in", "space-to-new", {"docked-old": 0.7, "old-out": 0.3}),
        "new-out": ("new-in", "space-to-old", {"docked-new": 0.7, "new-out": 0.3}),
        "space-to-old": (
            "space-to-new",
            "old-in",
            {"new-out": 0.8, "space-to-old": 0.1, "new-in": 0.1},
        ),
        "space-to-new": (
            "space-to-old",
            "new-in",
            {"old-out": 0.8, "space-to-new": 0.1, "old-in": 0.1},
        ),
    }

    def move(place: str, action: str) -> Probabilities:
        turned, ahead, behind = routes[place]
        return behind if action == "back-up" else {turned if action == "turn" else ahead: 1}

    def pay(place: str, action: str, after: str, _: str) -> float:
        crashed = action == "forward" and place.endswith("-in")
        return -3 if crashed else 10 * (after == "docked-new")

    return from_rules(
        states=list(views),
        actions=["turn", "forward", "back-up"],
        observations=["see-new", "see-old", "docked-old", "see-nothing", "docked-new"],
        start={"docked-old": 1} if continuing else evenly(list(views)),
        move=move,
        see=lambda _, place: views[place],
        pay=pay,
        ends=lambda _, __, after, ___: after == "docked-new" and not continuing,
    )


def load_unload(continuing: bool) -> Model:
    """Carry loads along a road without seeing whether you hold one (Meuleau and others)."""
    last = 4
    states = [(place, load) for place in range(last + 1) for load in ("loaded", "empty")]

    def move(state: tuple[int, str], action: str) -> Probabilities:
        place, load = state
        load = {0: "loaded", last: "empty"}.get(place, load)
        return {(min(max(place + (1 if action == "right" else -1), 0), last), load): 1}

    return from_rules(
        states=states,
        actions=["right", "left"],
        observations=["loading", "unloading", "travel"],
        start=evenly(states),
        move=move,
        see=lambda _, state: {{0: "loading", last: "unloading"}.get(state[0], "travel"): 1},
        pay=lambda state, *_: state in ((0, "empty"), (last, "loaded")),
    )


def maintenance(continuing: bool) -> Model:
    """Run, inspect or service a machine whose wear shows only in its defects, until it breaks."""
    wear: dict[str, Probabilities] = {
        "good": {"good": 0.88, "worn": 0.12},
        "worn": {"worn": 0.75, "failing": 0.25},
        "failing": {"failing": 0.6, "broken": 0.4},
    }
    defects = {"good": 0.05, "worn": 0.45, "failing": 0.8}
    alarms = {"good": 0.05, "worn": 0.85, "failing": 0.95}
    profit = {
        "part-ok": 2,
        "defect": -1,
        "quiet": -0.3,
        "noisy": -0.3,
        "serviced": -4,
        "breakdown": -15,
    }

    def move(state: str, action: str) -> Probabilities:
        state = "good" if state == "broken" or action == "service" else state
        return wear[state] if action == "run" else {state: 1}

    def see(action: str, state: str) -> Probabilities:
        if state == "broken":
            return {"breakdown": 1}
        if action == "run":
            return {"defect": defects[state], "part-ok": 1 - defects[state]}
        if action == "inspect":
            return {"noisy": alarms[state], "quiet": 1 - alarms[state]}
        return {"serviced": 1}

    return from_rules(
        states=[*wear, "broken"],
        actions=["run", "inspect", "service"],
        observations=list(profit),
        start={"good": 1},
        move=move,
        see=see,
        pay=lambda _, __, ___, seen: profit[seen],
        ends=lambda _, __, after, ___: after == "broken" and not continuing,
    )
