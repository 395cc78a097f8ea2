"""What a Matplotlib figure plots, read back from its artists, in the shape of E2B's charts."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import Any

from .values import is_a, loaded

Chart = dict[str, Any]


def describe(figure: Any, max_points: int) -> Chart | None:
    plots = [axes for axes in figure.axes if not hasattr(axes, "_colorbar")]
    if not plots or sum(map(_count_points, plots)) > max_points:
        return None
    charts = [_describe_axes(axes) for axes in plots]
    if len(charts) == 1:
        return charts[0]
    title = figure._suptitle.get_text() if figure._suptitle else None
    return {"type": "superchart", "title": title, "elements": charts}


def _count_points(axes: Any) -> int:
    lines = sum(len(line.get_xydata()) for line in axes.lines)
    return lines + sum(len(each.get_offsets()) for each in axes.collections)


def _describe_axes(axes: Any) -> Chart:
    chart = {"title": axes.get_title() or None}
    for read in (_pie, _bars, _boxes, _points):
        if found := read(axes):
            return chart | found
    return chart | {"type": "unknown", "elements": []}


def _name(artist: Any, kind: str, number: int) -> str:
    """Matplotlib gives what is unnamed a label that starts with an underscore."""
    label = str(artist.get_label() or "_")
    return f"{kind} {number}" if label.startswith("_") else label


def _labels(x_axis: Any, y_axis: Any) -> Chart:
    members: Chart = {}
    for letter, axis in (("x", x_axis), ("y", y_axis)):
        text = axis.get_label_text()
        unit = re.search(r"\s\((.*?)\)|\[(.*?)\]", text)
        members[f"{letter}_label"] = text or None
        members[f"{letter}_unit"] = unit and (unit[1] or unit[2])
    return members


def _scale(axis: Any) -> str:
    converter = axis.get_converter() if hasattr(axis, "get_converter") else axis.converter
    module = type(converter).__module__
    if module == "matplotlib.category":
        return "categorical"
    if module in ("matplotlib.dates", "pandas.plotting._matplotlib.converter"):
        return "datetime"
    return str(axis.get_scale())


def _values(axis: Any, positions: Iterable[float]) -> list[Any]:
    """What positions along an axis stand for."""
    scale = _scale(axis)
    numbers = [float(position) for position in positions]
    if scale == "categorical":
        names = {float(place): name for name, place in axis.get_units()._mapping.items()}
        return [names.get(number, number) for number in numbers]
    if scale == "datetime":
        return [_moment(axis, number) if number == number else None for number in numbers]
    return numbers


def _moment(axis: Any, position: float) -> str:
    # pandas counts a regular series in periods, and everything else in days.
    if frequency := getattr(axis, "freq", None) or getattr(axis.axes, "freq", None):
        moment = loaded("pandas", "Period")(ordinal=int(position), freq=frequency).to_timestamp()
    else:
        moment = loaded("matplotlib.dates", "num2date")(position)
    return str(moment.isoformat())


def _tick_labels(axis: Any) -> list[str]:
    return [label.get_text() for label in axis.get_ticklabels()]


def _category(axis: Any, position: float) -> str:
    """A named axis gives its nearest name. Any other gives the position itself."""
    ticks = list(zip(axis.get_ticklocs(), _tick_labels(axis)))
    is_named = not is_a(axis.get_major_formatter(), "matplotlib.ticker", "ScalarFormatter")
    if _scale(axis) == "datetime":
        return _moment(axis, position)
    if ticks and is_named and _scale(axis) in ("categorical", "linear"):
        return str(min(ticks, key=lambda tick: abs(tick[0] - position))[1])
    return f"{position:.12g}"


def _pie(axes: Any) -> Chart | None:
    elements = [
        {
            "label": wedge.get_label(),
            "angle": round(float(abs(wedge.theta2 - wedge.theta1)), 4),
            "radius": float(wedge.r),
        }
        for wedge in axes.patches
        if is_a(wedge, "matplotlib.patches", "Wedge")
    ]
    return {"type": "pie", "elements": elements} if elements else None


def _bars(axes: Any) -> Chart | None:
    """Whichever way the bars lie, x is the axis of the categories."""
    groups = [
        each for each in axes.containers if is_a(each, "matplotlib.container", "BarContainer")
    ]
    if not groups:
        return None
    lying = groups[0].orientation == "horizontal"
    across, along = (axes.yaxis, axes.xaxis) if lying else (axes.xaxis, axes.yaxis)
    elements = [
        {
            "label": _category(across, bar.get_bbox().get_points().mean(axis=0)[int(lying)]),
            "value": float(bar.get_width() if lying else bar.get_height()),
            "group": _name(group, "Group", number),
        }
        for number, group in enumerate(groups)
        for bar in group
    ]
    return {"type": "bar", **_labels(across, along), "elements": elements}


def _box_outlines(axes: Any) -> Iterator[Any]:
    """The corners of each closed, upright rectangle: a box is a patch or else a line."""
    patches = [each for each in axes.patches if is_a(each, "matplotlib.patches", "PathPatch")]
    outlines = [patch.get_path().vertices[:5] for patch in patches]
    for points in outlines or [line.get_xydata() for line in axes.lines]:
        is_closed = len(points) == 5 and (points[0] == points[4]).all()
        if is_closed and len(set(points[:, 0])) <= 2 and len(set(points[:, 1])) <= 2:
            yield points


def _box(axes: Any, corners: Any, across: int) -> Chart | None:
    """Reads a box whose width lies along coordinate `across`, from the lines around it."""
    along = 1 - across
    left, right = corners[:, across].min(), corners[:, across].max()
    low, high = corners[:, along].min(), corners[:, along].max()
    middle, slack = (left + right) / 2, (right - left) / 1000
    medians, whiskers = [], []
    outliers: list[float] = []
    for line in axes.lines:
        points = line.get_xydata()
        places, values = points[:, across], points[:, along].tolist()
        if len(points) == 0 or abs(places.mean() - middle) > slack:
            continue
        if line.get_linestyle() == "None":
            # The triangle is the mean.
            outliers += values if line.get_marker() != "^" else []
        elif len(points) == 2 and places[0] == places[1] and values[0] in (low, high):
            whiskers.append(values[1])
        elif len(points) == 2 and abs(abs(places[1] - places[0]) - (right - left)) <= slack:
            medians.append(values[0])
    if len(whiskers) != 2 or not medians:
        return None
    return {
        "label": _category((axes.xaxis, axes.yaxis)[across], middle),
        "min": min(whiskers),
        "first_quartile": float(low),
        "median": medians[0],
        "third_quartile": float(high),
        "max": max(whiskers),
        "outliers": outliers,
    }


def _boxes(axes: Any) -> Chart | None:
    outlines = list(_box_outlines(axes))
    for across, pair in enumerate(((axes.xaxis, axes.yaxis), (axes.yaxis, axes.xaxis))):
        elements = [_box(axes, corners, across) for corners in outlines]
        if elements and all(elements):
            return {"type": "box_and_whisker", **_labels(*pair), "elements": elements}
    return None


def _points(axes: Any) -> Chart | None:
    # axhline and axvline are rules across the plot, whose ends are no data.
    lines = [line for line in axes.lines if line.get_transform() == axes.transData]
    clouds = [
        each for each in axes.collections if is_a(each, "matplotlib.collections", "PathCollection")
    ]
    series = [(_name(each, "Group", i), each.get_offsets()) for i, each in enumerate(clouds)]
    series += [(_name(line, "Line", i), line.get_xydata()) for i, line in enumerate(lines)]
    series = [(label, points) for label, points in series if len(points) > 0]
    if not series or axes.name != "rectilinear":
        return None

    chart = {"type": "scatter" if clouds else "line", **_labels(axes.xaxis, axes.yaxis)}
    for letter, axis in (("x", axes.xaxis), ("y", axes.yaxis)):
        chart[f"{letter}_scale"] = _scale(axis)
        chart[f"{letter}_ticks"] = _values(axis, axis.get_ticklocs())
        chart[f"{letter}_tick_labels"] = _tick_labels(axis)
    chart["elements"] = [
        {
            "label": label,
            "points": list(zip(_values(axes.xaxis, xy[:, 0]), _values(axes.yaxis, xy[:, 1]))),
        }
        for label, xy in series
    ]
    return chart
