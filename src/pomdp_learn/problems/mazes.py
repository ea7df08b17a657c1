"""Problems on a grid. A cell is (row, column), and '#' in a map is a wall."""

from collections import defaultdict

from pomdp_learn.models.model import Model
from pomdp_learn.problems.rules import Probabilities, evenly, from_rules

Cell = tuple[int, int]
_HEADINGS = {"north": (-1, 0), "south": (1, 0), "east": (0, 1), "west": (0, -1)}


def _cells(*rows: str) -> dict[Cell, str]:
    return {(y, x): mark for y, row in enumerate(rows) for x, mark in enumerate(row) if mark != "#"}


def _moved(cells: dict[Cell, str], cell: Cell, heading: str) -> Cell:
    down, across = _HEADINGS[heading]
    after = cell[0] + down, cell[1] + across
    return after if after in cells else cell


def cheese(continuing: bool) -> Model:
    """Find the cheese in a maze where you see only the walls around you (McCallum)."""
    cells = _cells(".....", ".#.#.", ".#c#.")
    start = evenly([cell for cell, mark in cells.items() if mark != "c"])

    def view(cell: Cell) -> str:
        exits = [
            heading[0].upper() for heading in _HEADINGS if _moved(cells, cell, heading) != cell
        ]
        return "cheese" if cells[cell] == "c" else "exits-" + "".join(exits)

    states = [*start, (2, 2)]
    return from_rules(
        states=states,
        actions=list(_HEADINGS),
        observations=list(dict.fromkeys(map(view, states))),
        start=start,
        move=lambda cell, heading: {_moved(cells, cell, heading): 1} if cell in start else start,
        see=lambda _, cell: {view(cell): 1},
        pay=lambda _, __, ___, seen: seen == "cheese",
        ends=lambda _, __, ___, seen: seen == "cheese" and not continuing,
    )


def grid4x3(continuing: bool) -> Model:
    """Reach +1 and avoid -1 on a slippery grid, seeing only side walls (Russell and Norvig)."""
    cells = _cells("...+", ".#.-", "....")
    start = evenly([cell for cell, mark in cells.items() if mark == "."])

    def move(cell: Cell, heading: str) -> Probabilities:
        if cell not in start:
            return start
        sideways = ("east", "west") if heading in ("north", "south") else ("north", "south")
        probabilities: dict[Cell, float] = defaultdict(float)
        for direction, chance in zip((heading, *sideways), (0.8, 0.1, 0.1), strict=True):
            probabilities[_moved(cells, cell, direction)] += chance
        if (cell, heading) == ((2, 2), "east"):  # the standard benchmark slips west here, not south
            probabilities[2, 1] = probabilities.pop(cell)
        return probabilities

    def see(_: str, cell: Cell) -> Probabilities:
        walls = [_moved(cells, cell, side) == cell for side in ("west", "east")]
        view = ("neither", "left", "right", "both")[walls[0] + 2 * walls[1]]
        return {{"+": "good", "-": "bad"}.get(cells[cell], view): 1}

    return from_rules(
        states=list(cells),
        actions=list(_HEADINGS),
        observations=["left", "right", "neither", "both", "good", "bad"],
        start=start,
        move=move,
        see=see,
        pay=lambda cell, *_: {"+": 1, "-": -1, ".": -0.04}[cells[cell]],
        ends=lambda cell, *_: cell not in start and not continuing,
    )


def heaven_hell(continuing: bool) -> Model:
    """Only a priest, off the path, knows which arm of the maze is heaven (Thrun)."""
    cells = _cells("43256", "##1##", "##0##", "##78P")
    exits = {"4": "left", "6": "right"}
    start = evenly([(side, (2, 2)) for side in exits.values()])

    def move(state: tuple[str, Cell], heading: str) -> Probabilities:
        heaven, cell = state
        return start if cells[cell] in exits else {(heaven, _moved(cells, cell, heading)): 1}

    def pay(state: tuple[str, Cell], *_: object) -> float:
        heaven, mark = state[0], cells[state[1]]
        return 0 if mark not in exits else 1 if exits[mark] == heaven else -1

    return from_rules(
        states=[
            (side, cell) for side in exits.values() for cell in sorted(cells, key=cells.__getitem__)
        ],
        actions=list(_HEADINGS),
        observations=[*(f"s{place}" for place in range(9)), *exits.values()],
        start=start,
        move=move,
        see=lambda _, state: {state[0] if cells[state[1]] == "P" else f"s{cells[state[1]]}": 1},
        pay=pay,
        ends=lambda state, *_: cells[state[1]] in exits and not continuing,
    )


def t_maze(continuing: bool, length: int = 10) -> Model:
    """Remember a sign along a corridor, and turn its way at the end (Bakker)."""
    states = [(goal, place) for goal in ("north", "south") for place in range(length + 1)]
    start = evenly([state for state in states if state[1] == 0])

    def turns(state: tuple[str, int], heading: str, *_: object) -> bool:
        return state[1] == length and heading in ("north", "south")

    def move(state: tuple[str, int], heading: str) -> Probabilities:
        place = min(max(state[1] + _HEADINGS[heading][1], 0), length)
        return start if turns(state, heading) else {(state[0], place): 1}

    def see(state: tuple[str, int]) -> Probabilities:
        return {{0: f"sign-{state[0]}", length: "junction"}.get(state[1], "corridor"): 1}

    def pay(state: tuple[str, int], heading: str, after: tuple[str, int], _: str) -> float:
        if turns(state, heading):
            return 4 if heading == state[0] else -0.1
        return -0.1 if after == state else 0

    return from_rules(
        states=states,
        actions=list(_HEADINGS),
        observations=["sign-north", "sign-south", "corridor", "junction"],
        start=start,
        move=move,
        see=lambda _, state: see(state),
        see_first=see,
        pay=pay,
        ends=lambda *step: turns(*step) and not continuing,
    )
