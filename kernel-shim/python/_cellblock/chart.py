"""What a Matplotlib figure plots, read back from its artists, in the shape of E2B's charts.

A reader must account for everything that is drawn at the plot's coordinates, as data or as an
ornament of data, such as an error bar. Otherwise the chart's type is unknown.
"""

from __future__ import annotations

import math
import warnings
from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import Any

from .chart_labels import Axis, Legend, Unreadable, colour_of, looks_of, marker_of, own_label
from .values import is_a, loaded

Chart = dict[str, Any]


def describe(figure: Any, max_points: int) -> Chart | None:
    insets = [inset for axes in figure.axes for inset in axes.child_axes if inset.has_data()]
    plots = [
        axes
        for axes in figure.axes + insets
        if axes.get_visible() and not hasattr(axes, "_colorbar")
    ]
    if not plots or sum(map(_count_points, plots)) > max_points:
        return None
    title = figure._suptitle.get_text() if figure._suptitle else None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        drawings = [_Drawing(axes) for axes in plots]
        own_labels = {label for drawing in drawings for label in drawing.own_labels()}
        charts = [_describe_drawing(drawing, own_labels) for drawing in drawings]
    if len(charts) == 1:
        return charts[0] | {"title": charts[0]["title"] or title}
    return {"type": "superchart", "title": title, "elements": charts}


def _count_points(axes: Any) -> int:
    lines = sum(len(line.get_xydata()) for line in axes.lines)
    return lines + len(axes.patches) + sum(len(each.get_offsets()) for each in axes.collections)


def _is_cloud(artist: Any) -> bool:
    return is_a(artist, "matplotlib.collections", "PathCollection")


def _is_drawn_data(axes: Any, artist: Any) -> bool:
    """Rules and bands across the plot, such as axhline's, are not. Nor are the empty artists that
    seaborn adds for its legends."""
    if not artist.get_visible():
        return False
    if is_a(artist, "matplotlib.lines", "Line2D"):
        if artist.get_linestyle() == "None" and marker_of(artist) is None:
            return False
        is_finite = loaded("numpy", "isfinite")(artist.get_xydata()).all(axis=1)
        return bool(is_finite.any()) and artist.get_transform() == axes.transData
    if is_a(artist, "matplotlib.patches", "Patch"):
        is_box = is_a(artist, "matplotlib.patches", "Rectangle")
        is_empty = is_box and artist.get_width() == artist.get_height() == 0
        return not is_empty and artist.get_data_transform() == axes.transData
    if _is_cloud(artist) and len(artist.get_offsets()) == 0:
        return False
    return axes.transData in (artist.get_transform(), artist.get_offset_transform())


def _group_label(bars: Any) -> str | None:
    """A histogram's label is on its first bar alone."""
    labels = [own_label(bar) for bar in bars]
    return own_label(bars) or (None if any(labels[1:]) else labels[0])


class _Drawing:
    """The artists of one plot that are still to be accounted for, in the order of their making."""

    def __init__(self, axes: Any) -> None:
        self.axes = axes
        artists = (*axes.lines, *axes.collections, *axes.patches)
        self._left = dict.fromkeys(each for each in artists if _is_drawn_data(axes, each))
        self._labels: dict[Any, str | None] = {}
        for group in self.containers("ErrorbarContainer"):
            self._labels[group.lines[0]] = own_label(group)
            self.take([*group.lines[1], *group.lines[2]])
        for group in self.containers("StemContainer"):
            self._labels[group.markerline] = own_label(group)
            self.take([group.stemlines, group.baseline])

    def containers(self, kind: str) -> list[Any]:
        return [each for each in self.axes.containers if is_a(each, "matplotlib.container", kind)]

    def left(self, module: str, kind: str) -> list[Any]:
        return [each for each in self._left if is_a(each, f"matplotlib.{module}", kind)]

    def take(self, artists: Iterable[Any]) -> list[Any]:
        """Returns those that were still to be accounted for."""
        return [each for each in artists if self._left.pop(each, False) is None]

    def label_of(self, artist: Any) -> str | None:
        return self._labels.get(artist) or own_label(artist)

    def own_labels(self) -> set[str]:
        bars = [
            group
            for group in self.containers("BarContainer")
            if any(bar in self._left for bar in group)
        ]
        return set(filter(None, [*map(self.label_of, self._left), *map(_group_label, bars)]))

    @property
    def is_accounted_for(self) -> bool:
        return not self._left and not self.axes.images


def _describe_drawing(drawing: _Drawing, own_labels: set[str]) -> Chart:
    axes = drawing.axes
    titles = (axes.get_title(place) for place in ("center", "left", "right"))
    chart = {"title": next(filter(None, titles), None)}
    try:
        if axes.name != "rectilinear":
            raise Unreadable
        pair = Axis(axes.xaxis, "x"), Axis(axes.yaxis, "y")
        legend = Legend(axes, own_labels)
        found = next(filter(None, (read(drawing, pair, legend) for read in READERS)), None)
    except Unreadable:
        found = None
    return chart | (
        found if found and drawing.is_accounted_for else {"type": "unknown", "elements": []}
    )


def _pie(drawing: _Drawing, _: tuple[Axis, Axis], legend: Legend) -> Chart | None:
    wedges = drawing.take(drawing.left("patches", "Wedge"))
    if not wedges:
        return None

    # A doughnut's hole is often a disc.
    drawing.take(drawing.left("patches", "Circle") + drawing.left("patches", "Shadow"))
    names = legend.names([(own_label(wedge), looks_of(wedge)) for wedge in wedges])
    elements = [
        {
            "label": name or "",
            "angle": round(float(abs(wedge.theta2 - wedge.theta1)), 4),
            "radius": float(wedge.r),
        }
        for wedge, name in zip(wedges, names)
    ]
    return {"type": "pie", "elements": elements}


def _key(number: float) -> float:
    """The same for places that differ only by rounding."""
    return float(f"{round(number, 9):.12g}")


def _middle(line: Any, coordinate: int) -> float:
    places = [place for place in line.get_xydata()[:, coordinate] if place == place]
    return _key((min(places) + max(places)) / 2)


def _is_bare(line: Any) -> bool:
    return own_label(line) is None and marker_of(line) is None


def _is_error_bar(line: Any, across: int) -> bool:
    """seaborn draws one as a line of its own, with gaps before and after any caps."""
    points = line.get_xydata()
    stem = points[3:5] if len(points) == 8 and math.isnan(points[2, 0]) else points
    return _is_bare(line) and len(stem) == 2 and stem[0, across] == stem[1, across]


class _Bar:
    def __init__(self, patch: Any, across: int) -> None:
        corner, size = patch.get_xy(), (patch.get_width(), patch.get_height())
        self.patch = patch
        self.width = float(size[across])
        self.middle = float(corner[across]) + self.width / 2
        self.base = float(corner[1 - across])
        self.length = float(size[1 - across])

    def value(self, error: float) -> float:
        """The shortest number within `error` of the length."""
        rounded = (float(f"{self.length:.{digits}g}") for digits in range(1, 17) if error)
        return next((each for each in rounded if abs(each - self.length) <= error), self.length)


def _check_footing(bars: list[_Bar]) -> None:
    """A bar that floats, as in a waterfall, is not told by its length."""
    drawn = [bar for bar in bars if bar.length == bar.length and bar.length != 0]
    tops = {(_key(bar.middle), _key(bar.base + bar.length)) for bar in drawn}
    floors = {bar.base for bar in drawn if (_key(bar.middle), _key(bar.base)) not in tops}
    if len(floors) > 1:
        raise Unreadable


def _bars(drawing: _Drawing, pair: tuple[Axis, Axis], legend: Legend) -> Chart | None:
    """Whichever way the bars lie, x is the axis of the categories."""
    taken = [(group, drawing.take(group)) for group in drawing.containers("BarContainer")]
    groups = [(group, patches) for group, patches in taken if patches]
    if not groups:
        return None
    across = int(groups[0][0].orientation == "horizontal")
    categories, amounts = pair[across], pair[1 - across]
    if len({group.orientation for group, _ in groups}) > 1 or not amounts.is_numeric:
        raise Unreadable

    series = [[_Bar(patch, across) for patch in patches] for _, patches in groups]
    _check_footing([bar for bars in series for bar in bars])
    middles = {_key(bar.middle) for bars in series for bar in bars}
    lines = drawing.left("lines", "Line2D")
    drawing.take(
        line for line in lines if _is_error_bar(line, across) and _middle(line, across) in middles
    )

    looks = [{looks_of(patch) for patch in patches} for _, patches in groups]
    names = legend.names(
        [
            (_group_label(group), each.pop() if len(each) == 1 else None)
            for (group, _), each in zip(groups, looks)
        ]
    )
    elements = []
    for number, (bars, name) in enumerate(zip(series, names)):
        labels = [categories.name_at(bar.middle, bar.width) for bar in bars]
        categories.check_named_once((bar.middle for bar in bars), labels)

        # Matplotlib finds a length by adding it to the first base, and taking that away again.
        base = abs(bars[0].base)
        elements += [
            {
                "label": label,
                "value": bar.value(base and 2 * math.ulp(base + abs(bar.length))),
                "group": own_label(bar.patch) or name or f"Group {number}",
            }
            for bar, label in zip(bars, labels)
        ]
    return {
        "type": "bar",
        **categories.describe("x"),
        **amounts.describe("y"),
        "elements": elements,
    }


def _outline(artist: Any) -> Any:
    """The corners, if it is a closed and upright rectangle."""
    points = artist.get_path().vertices
    is_patch = is_a(artist, "matplotlib.patches", "Patch")
    is_closed = len(points) == 5 + is_patch and (points[0] == points[4]).all()
    is_upright = is_closed and len(set(points[:5, 0])) <= 2 and len(set(points[:5, 1])) <= 2
    return points[:5] if is_upright else None


def _box(corners: Any, lines: list[Any], across: int) -> Chart | None:
    """Reads a box whose width lies along coordinate `across`, from the lines at its middle.
    Matplotlib puts the median, and then the mean, just above the rest."""
    along = 1 - across
    low, high = float(corners[:, along].min()), float(corners[:, along].max())
    level = min((line.get_zorder() for line in lines), default=0)
    medians, whiskers = [], []
    outliers: list[float] = []
    for line in lines:
        places, values = line.get_xydata()[:, across], line.get_xydata()[:, along].tolist()
        if line.get_linestyle() == "None":
            outliers += values if line.get_zorder() == level else []
        elif len(values) != 2:
            return None
        elif places[0] == places[1] and values[0] in (low, high):
            whiskers.append(values[1])
        elif line.get_zorder() > level:
            medians.append(values[0])
    if len(whiskers) != 2 or not medians:
        return None
    return {
        "min": min(whiskers),
        "first_quartile": low,
        "median": medians[0],
        "third_quartile": high,
        "max": max(whiskers),
        "outliers": outliers,
    }


def _boxes(drawing: _Drawing, pair: tuple[Axis, Axis], legend: Legend) -> Chart | None:
    lines = drawing.left("lines", "Line2D")
    shapes = drawing.left("patches", "PathPatch") or lines
    outlines = {each: corners for each in shapes if (corners := _outline(each)) is not None}
    for across in (0, 1) if outlines else ():
        lanes: dict[float, list[Any]] = defaultdict(list)
        for line in lines:
            lanes[_middle(line, across)] += [] if line in outlines else [line]
        spans = [(min(each[:, across]), max(each[:, across])) for each in outlines.values()]
        own_lines = [lanes[_key((left + right) / 2)] for left, right in spans]
        boxes = [_box(*parts, across) for parts in zip(outlines.values(), own_lines)]
        if not all(boxes) or not pair[1 - across].is_numeric:
            continue
        drawing.take([*outlines, *(line for lane in own_lines for line in lane)])

        labels = [pair[across].name_at((left + right) / 2, right - left) for left, right in spans]
        if len(set(labels)) < len(labels):
            hues = [own_label(each) or legend.name_for(looks_of(each)) for each in outlines]
            labels = [f"{label}, {hue}" if hue else label for label, hue in zip(labels, hues)]
        if len(set(labels)) < len(labels):
            pair[across].check_named_once((left for left, _ in spans), labels)
        return {
            "type": "box_and_whisker",
            **pair[across].describe("x"),
            **pair[1 - across].describe("y"),
            "elements": [{"label": label, **(box or {})} for label, box in zip(labels, boxes)],
        }
    return None


def _take_ornaments(drawing: _Drawing, pair: tuple[Axis, Axis]) -> None:
    """Error bars at the points of a line over categories, and bands that follow a line."""
    lines = drawing.left("lines", "Line2D")
    for across in (0, 1):
        marks = [line for line in lines if pair[across].is_named and _is_error_bar(line, across)]
        others = [line for line in lines if marks and not _is_error_bar(line, across)]
        places = {_key(place) for line in others for place in line.get_xydata()[:, across]}
        drawing.take(line for line in marks if _middle(line, across) in places)

    bands = drawing.left("collections", "PolyCollection")
    places = {place for line in lines if bands for place in line.get_xydata()[:, 0].tolist()}
    drawing.take(
        band
        for band in bands
        if not band.sticky_edges.y  # a stackplot's layers stand on the axis
        and all(places.issuperset(path.vertices[:, 0].tolist()) for path in band.get_paths())
    )


def _split_cloud(cloud: Any, legend: Legend) -> list[tuple[str | None, Hashable, Any]]:
    """seaborn draws all groups as one cloud, and only the colours of its points tell them apart."""
    points = loaded("numpy.ma", "filled")(cloud.get_offsets().astype(float), math.nan)
    colours = cloud.get_facecolor()
    rows = defaultdict(list)
    for row, colour in enumerate(colours.tolist() if len(colours) == len(points) else ()):
        rows[tuple(colour)].append(row)
    if len(rows) > 1 and all(legend.name_for(("dots", colour_of(each))) for each in rows):
        return [(None, ("dots", colour_of(each)), points[rows[each]]) for each in rows]
    return [(own_label(cloud), looks_of(cloud), points)]


def _points(drawing: _Drawing, pair: tuple[Axis, Axis], legend: Legend) -> Chart | None:
    _take_ornaments(drawing, pair)
    lines = drawing.take(drawing.left("lines", "Line2D"))
    clouds = drawing.take(drawing.left("collections", "PathCollection"))
    if not lines and not clouds:
        return None

    # These are the whiskers of boxes that could not be read, and the sums that pandas stacks.
    whiskers = [line for line in lines if line.get_label() == "_nolegend_" and _is_bare(line)]
    is_stacked = len(lines) > 1 and getattr(drawing.axes, "_stacker_pos_prior", None)
    if is_stacked or sum(_is_error_bar(line, across) for line in whiskers for across in (0, 1)) > 1:
        raise Unreadable

    groups = [group for cloud in clouds for group in _split_cloud(cloud, legend)]
    series = groups + [
        (drawing.label_of(each), looks_of(each), each.get_xydata()) for each in lines
    ]
    names = legend.names([(label, looks) for label, looks, _ in series])
    defaults = [f"Group {i}" for i in range(len(groups))] + [f"Line {i}" for i in range(len(lines))]

    chart: Chart = {"type": "scatter" if clouds else "line"}
    for letter, axis in zip("xy", pair):
        chart |= axis.describe(letter)
        chart[f"{letter}_scale"] = axis.scale
        chart[f"{letter}_ticks"] = axis.values(axis.ticks)
        chart[f"{letter}_tick_labels"] = axis.tick_labels
    chart["elements"] = [
        {
            "label": name or default,
            "points": list(zip(pair[0].values(xy[:, 0]), pair[1].values(xy[:, 1]))),
        }
        for name, default, (_, _, xy) in zip(names, defaults, series)
    ]
    return chart


READERS = (_pie, _bars, _boxes, _points)
