"""Where the steps' boxes and the charts' points go."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from graphlib import TopologicalSorter
from statistics import fmean

BOX_WIDTH, BOX_HEIGHT, COLUMN, ROW = 176, 56, 224, 76
CHART_WIDTH, CHART_HEIGHT, MARGIN = 260, 64, 6
Point = tuple[float, float]


@dataclass(frozen=True)
class Drawing:
    corners: dict[str, Point]
    # SVG paths.
    edges: list[str]
    width: float
    height: float


def draw(parents: Mapping[str, Sequence[str]]) -> Drawing:
    """In columns by depth, and within one near its parents."""
    known = {name: [parent for parent in own if parent in parents] for name, own in parents.items()}
    depth, columns = dict[str, int](), defaultdict[int, list[str]](list)
    for name in TopologicalSorter(known).static_order():
        depth[name] = max((depth[parent] + 1 for parent in known[name]), default=0)
        columns[depth[name]].append(name)
    corners: dict[str, Point] = {}
    for index in sorted(columns):
        ordered = sorted(columns[index], key=lambda name: fmean([corners[parent][1] for parent in known[name]] or [0]))
        corners |= {name: (index * COLUMN + 1, row * ROW + 1) for row, name in enumerate(ordered)}
    edges = [_curve(corners[parent], corners[name]) for name, own in known.items() for parent in own]
    rows = max(map(len, columns.values()), default=0)
    return Drawing(corners, edges, (len(columns) - 1) * COLUMN + BOX_WIDTH + 2, rows * ROW)


def _curve(start: Point, end: Point) -> str:
    """One that passes a column runs in the gap below the boxes."""
    x, y, to_x, to_y = start[0] + BOX_WIDTH, start[1] + BOX_HEIGHT / 2, end[0], end[1] + BOX_HEIGHT / 2
    gap = COLUMN - BOX_WIDTH

    def bend(from_x: float, from_y: float, until_y: float) -> str:
        return f"C{from_x + gap / 2},{from_y} {from_x + gap / 2},{until_y} {from_x + gap},{until_y}"

    if to_x - x <= gap:
        return f"M{x},{y} {bend(x, y, to_y)}"
    lane = y + ROW / 2
    return f"M{x},{y} {bend(x, y, lane)} H{to_x - gap} {bend(to_x - gap, lane, to_y)}"


@dataclass(frozen=True)
class Chart:
    # Each with its date and value.
    points: list[tuple[Point, str, float]]
    # The heights of the thresholds that checks compare with.
    limits: list[tuple[float, float]]
    least: float
    most: float
    # The outline of where the values were expected.
    band: list[Point]


def chart(
    days: Sequence[tuple[int, str, float]], thresholds: Sequence[float], bands: Mapping[int, tuple[float, float]]
) -> Chart:
    """`days` are oldest first, each with its ordinal number, by which `bands` go too."""
    values = [value for *_, value in days]
    drawn = [*values, *thresholds, *(end for band in bands.values() for end in band)]
    low, high, first, last = min(drawn), max(drawn), days[0][0], days[-1][0]

    def height(value: float) -> float:
        # Halves keep the span of two extreme doubles finite.
        share = (value / 2 - low / 2) / (high / 2 - low / 2) if high / 2 > low / 2 else 0.5
        return round(CHART_HEIGHT - MARGIN - share * (CHART_HEIGHT - 2 * MARGIN), 1)

    def across(ordinal: int) -> float:
        return round(MARGIN + (ordinal - first) / (last - first) * (CHART_WIDTH - 2 * MARGIN), 1)

    points = [((across(ordinal), height(value)), day, value) for ordinal, day, value in days]
    edges = [[(across(ordinal), height(band[end])) for ordinal, band in bands.items()] for end in (0, 1)]
    return Chart(
        points, [(height(limit), limit) for limit in thresholds], min(values), max(values), edges[0] + edges[1][::-1]
    )
