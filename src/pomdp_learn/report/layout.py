"""Placing a small directed graph on a page, in rows, after Sugiyama's layered method.

Boxes take the even rows, by their distance from the start. An arrow gets a place of its own in
every row that it crosses, and the first of those holds its label. So nothing can overlap.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import combinations, count, islice, pairwise
from unicodedata import east_asian_width

import numpy as np

LINE = 15
"""The height of a line of a label, in pixels."""

_LETTER, _TITLE_LETTER = 6.7, 8.6  # generous widths, as the reader's font is not known
_GAP, _ROW_GAP, _LOOP, _MARGIN, _TIP = 14, 20, 26, 6, 7
_ATTEMPTS, _SWEEPS = 12, 9


@dataclass(eq=False)
class Place:
    """A rectangle centred on (x, y) that holds `lines`. `room` is kept free on its right."""

    lines: list[str]
    width: float
    height: float
    room: float = 0
    row: int = 0
    x: float = 0
    y: float = 0
    linked: list["Place"] = field(default_factory=list)

    @classmethod
    def box(cls, title: list[str], caption: list[str]) -> "Place":
        width = max(_width(title, _TITLE_LETTER), _width(caption, _LETTER), 40) + 24
        return cls(title + caption, width, LINE * len(title + caption) + 18)

    @classmethod
    def label(cls, lines: list[str]) -> "Place":
        return cls(
            lines, _width(lines, _LETTER) + 8 * bool(lines), LINE * len(lines) + 4 * bool(lines)
        )


@dataclass(eq=False)
class Arrow:
    """`path` and `head` are SVG path data."""

    source: Place
    target: Place
    label: Place
    path: str = ""
    head: str = ""


def arrange(start: Place, boxes: list[Place], arrows: list[Arrow]) -> tuple[int, int]:
    """Fill in every position and path, and return the drawing's width and height."""
    _rank(start, boxes, arrows)
    loops = [arrow for arrow in arrows if arrow.source is arrow.target]
    for loop in loops:
        loop.source.room = _LOOP + loop.label.width
    routes = {arrow: _route(arrow) for arrow in arrows if arrow not in loops}
    rows: list[list[Place]] = [[] for _ in range(max(box.row for box in boxes) + 1)]
    for place in [start, *boxes, *(place for route in routes.values() for place in route[1:-1])]:
        rows[place.row].append(place)
    rows = [row for row in rows if row]
    _untangle(rows)
    left = min(row[0].x - row[0].width / 2 for row in rows) - _MARGIN
    heights, top = {}, float(_MARGIN)
    for row in rows:
        beside = [loop.label for loop in loops if loop.source in row]
        heights[row[0].row] = height = max(place.height for place in row + beside)
        for place in row:
            place.x, place.y = place.x - left, top + height / 2
        top += height + _ROW_GAP + 2 * len(row)
    ports = _ports(routes)
    for arrow, route in routes.items():
        _trace(arrow, route, ports, heights)
    for loop in loops:
        _trace_loop(loop)
    right = max(row[-1].x + row[-1].width / 2 + row[-1].room for row in rows)
    return round(right + _MARGIN), round(top - _ROW_GAP + _MARGIN)


def _width(lines: list[str], letter: float) -> float:
    def units(character: str) -> float:
        if east_asian_width(character) in "WF" or character in "MW":
            return 1.9
        return 1.55 if character in "mw@%" else 1.25 if character.isupper() else 1

    return letter * max((sum(map(units, line)) for line in lines), default=0)


def _rank(start: Place, boxes: list[Place], arrows: list[Arrow]) -> None:
    """Walk from the start's first arrow. Each box goes below the one that led to it, in the first
    row that holds none of its neighbours, so that every arrow has a row to put its label in."""
    ranked = [start]

    def place_below(box: Place, above: int) -> None:
        ends = [(arrow.source, arrow.target) for arrow in arrows]
        taken = {end.row for pair in ends if box in pair for end in pair if end in ranked}
        box.row = next(row for row in count(above + 2, 2) if row not in taken)
        ranked.append(box)

    for root in [arrow.target for arrow in arrows if arrow.source is start] + boxes:
        if root not in ranked:
            place_below(root, 0)
            for box in islice(ranked, len(ranked) - 1, None):  # which grows as it is walked
                for arrow in arrows:
                    if arrow.source is box and arrow.target not in ranked:
                        place_below(arrow.target, box.row)


def _route(arrow: Arrow) -> list[Place]:
    """Its places from source to target."""
    source, target = arrow.source, arrow.target
    step = 1 if target.row > source.row else -1
    crossed = range(source.row + 2 * step, target.row, step)
    arrow.label.row = source.row + step
    route = [source, arrow.label, *(Place([], 0, 0, row=row) for row in crossed), target]
    for one, other in pairwise(route):
        one.linked.append(other)
        other.linked.append(one)
    return route


def _untangle(rows: list[list[Place]]) -> None:
    """Spread the places from several random orders, and keep the result with fewest crossings."""
    rng, places, results = np.random.default_rng(0), [place for row in rows for place in row], []
    for attempt in range(_ATTEMPTS):
        for row in rows if attempt else ():  # the first keeps the order given
            rng.shuffle(row)
        _spread(rows)
        results.append((sum(map(_crossings, rows)), [place.x for place in places]))
        if not results[-1][0]:
            break
    for place, x in zip(places, min(results, key=lambda result: result[0])[1], strict=True):
        place.x = x
    for row in rows:
        row.sort(key=lambda place: place.x)


def _crossings(row: list[Place]) -> int:
    """Of the lines from a row to the next."""
    lines = [(top.x, end.x) for top in row for end in top.linked if end.row > top.row]
    return sum((a - c) * (b - d) < 0 for (a, b), (c, d) in combinations(lines, 2))


def _spread(rows: list[list[Place]]) -> None:
    """Move each place toward the mean of those that it is linked to, down the rows and back."""
    for sweep in range(_SWEEPS):
        for row in rows if sweep % 2 == 0 else reversed(rows):
            wanted = {}
            for place in row:  # the first sweep has only the rows above to go by
                near = [other.x for other in place.linked if sweep or other.row < place.row]
                wanted[place] = sum(near) / len(near) if near else place.x
            row.sort(key=wanted.__getitem__)
            least = [(a.width + b.width) / 2 + a.room + _GAP for a, b in pairwise(row)]
            offsets = np.cumsum([0, *least])
            # Pushing clashes to the right keeps them apart, as does pushing left; so does the mean.
            free = np.array([wanted[place] for place in row]) - offsets
            pushed = np.maximum.accumulate(free) + np.minimum.accumulate(free[::-1])[::-1]
            for place, x in zip(row, pushed / 2 + offsets, strict=True):
                place.x = float(x)


def _ports(routes: dict[Arrow, list[Place]]) -> dict[tuple[Place, Place], tuple[float, float]]:
    """Where the line to each neighbouring place meets a box, spread along its top or bottom."""
    sides: dict[tuple[Place, int], list[Place]] = defaultdict(list)
    for route in routes.values():
        for box, near in (route[:2], route[:-3:-1]):
            sides[box, near.row - box.row].append(near)
    return {
        (box, near): (
            box.x + ((at + 1) / (len(nears) + 1) - 1 / 2) * box.width,
            box.y + side * box.height / 2,
        )
        for (box, side), nears in sides.items()
        for at, near in enumerate(sorted(nears, key=lambda place: place.x))
    }


def _trace(
    arrow: Arrow,
    route: list[Place],
    ports: dict[tuple[Place, Place], tuple[float, float]],
    heights: dict[int, float],
) -> None:
    (x, y), (end_x, end_y) = ports[route[0], route[1]], ports[route[-1], route[-2]]
    arrival = route[-1].row - route[-2].row
    base, path = end_y - arrival * _TIP, [f"M{x:.0f} {y:.0f}"]

    def curve(to_x: float, to_y: float) -> None:
        middle = (y + to_y) / 2
        path.append(f"C{x:.0f} {middle:.0f} {to_x:.0f} {middle:.0f} {to_x:.0f} {to_y:.0f}")

    for place in route[1:-1]:
        half = arrival * heights[place.row] / 2
        curve(place.x, place.y - half)
        x, y = place.x, place.y + half
        path.append(f"V{y:.0f}")
    curve(end_x, base)
    arrow.path = "".join(path)
    arrow.head = f"M{end_x:.0f} {end_y:.0f}l-4 {-arrival * (_TIP + 1)}h8z"


def _trace_loop(loop: Arrow) -> None:
    box = loop.source
    x, y = box.x + box.width / 2, box.y
    loop.label.x, loop.label.y = x + _LOOP + loop.label.width / 2, y
    loop.path = f"M{x:.0f} {y - 9:.0f}c{_LOOP + 4} -6 {_LOOP + 4} 20 {_TIP} 18"
    loop.head = f"M{x:.0f} {y + 9:.0f}l{_TIP + 1} -4v8z"
