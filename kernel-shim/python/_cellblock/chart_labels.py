"""What the places along a Matplotlib axis stand for, and what its legends call things."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Iterable
from typing import Any

from .values import is_a, loaded


class Unreadable(Exception):
    """The plot shows something that no chart could give truly."""


def _converter_of(axis: Any) -> Any:
    return axis.get_converter() if hasattr(axis, "get_converter") else axis.converter


def _scale_of(axis: Any) -> str:
    kind = type(_converter_of(axis))
    if kind.__module__ == "matplotlib.category":
        return "categorical"
    scale = str(axis.get_scale())
    is_of_pandas = kind.__name__ in ("DatetimeConverter", "PeriodConverter")
    return "datetime" if is_of_pandas or kind.__module__ == "matplotlib.dates" else scale


class Axis:
    def __init__(self, axis: Any, letter: str) -> None:
        self._axis = axis
        self._letter = letter
        self._sharers = getattr(axis.axes, f"get_shared_{letter}_axes")().get_siblings(axis.axes)

        # A twin that was given plain numbers still lies along its sibling's dates or categories.
        siblings = [axis, *(getattr(each, f"{letter}axis") for each in self._sharers)]
        source = next((each for each in siblings if _converter_of(each)), axis)
        self._units = source.get_units()
        self.scale = _scale_of(source)
        self.ticks = [float(tick) for tick in axis.get_majorticklocs()]

        # An axis that is shared may draw no labels of its own.
        formatter = axis.get_major_formatter()
        self.tick_labels = [str(text) for text in formatter.format_ticks(self.ticks)]
        is_fixed = is_a(axis.get_major_locator(), "matplotlib.ticker", "FixedLocator")
        is_worded = is_a(formatter, "matplotlib.ticker", "FixedFormatter") or (
            is_fixed and is_a(formatter, "matplotlib.ticker", "FuncFormatter")
        )

        self._categories: dict[float, str] = {}
        if self.scale == "categorical":
            mapping = self._units._mapping
            self._categories = {float(place): str(name) for name, place in mapping.items()}
        written = zip(self.ticks, self.tick_labels) if is_worded else ()
        self._names = self._categories | {place: text for place, text in written if text}
        self._named_places = sorted(self._names)
        gaps = (b - a for a, b in zip(self._named_places, self._named_places[1:]))
        self._reach = min(gaps, default=1.0) / 2 * (1 + 1e-9)

    @property
    def is_named(self) -> bool:
        return bool(self._names)

    @property
    def is_numeric(self) -> bool:
        return self.scale not in ("categorical", "datetime")

    def describe(self, letter: str) -> dict[str, Any]:
        """Its label and the unit in that, as the chart's axis `letter`."""
        axes = self._axis.axes
        twins = [each for each in twins_of(axes) if each in self._sharers]
        labels = [getattr(each, f"{self._letter}axis").label for each in (axes, *twins)]
        labels.append(getattr(axes.figure, f"_sup{self._letter}label", None))
        text = next((label.get_text() for label in labels if label and label.get_text()), "")
        unit = re.search(r"\s\((.*?)\)|\[(.*?)\]", text)
        return {f"{letter}_label": text or None, f"{letter}_unit": unit and (unit[1] or unit[2])}

    def values(self, places: Iterable[float]) -> list[Any]:
        """Points that are jittered or dodged lie near their category."""
        numbers = [float(place) for place in places]
        if self.scale == "categorical":
            return [
                self._categories.get(round(number, 0), number) if number == number else None
                for number in numbers
            ]
        if self.scale == "datetime":
            return [self._moment(number) if number == number else None for number in numbers]
        return numbers

    def _moment(self, place: float) -> str:
        # pandas counts a regular series in periods, and everything else in days.
        holders = [self._axis, *self._sharers] if self._letter == "x" else []
        if frequency := next((each.freq for each in holders if getattr(each, "freq", None)), None):
            period = loaded("pandas", "Period")(ordinal=round(place), freq=frequency)
            if period.freqstr.startswith("W"):  # pandas dates a week by its last day
                period = period.asfreq("D", "end")
            return str(period.to_timestamp().isoformat())
        zone = self._units if is_a(self._units, "datetime", "tzinfo") else None
        return str(loaded("matplotlib.dates", "num2date")(place, zone).isoformat())

    def name_at(self, middle: float, width: float) -> str:
        """For a bar or a box: the name that it stands at, or else its place."""
        if not self.is_named:
            if self.scale == "datetime":
                return self._moment(middle)
            return f"{middle if abs(middle) > abs(width) * 1e-9 else 0:.12g}"
        after = bisect_left(self._named_places, middle)
        around = self._named_places[max(after - 1, 0) : after + 1]
        place = min(around, key=lambda each: abs(each - middle))
        if abs(place - middle) > self._reach:
            raise Unreadable
        return self._names[place]

    def check_named_once(self, middles: Iterable[float], names: Iterable[str]) -> None:
        """Where only some places have names, neighbours would borrow them."""
        places_by_name = Counter(self._names.values())
        used = Counter(name for _, name in set(zip(middles, names)))
        if self.is_named and any(count > places_by_name[name] for name, count in used.items()):
            raise Unreadable


def twins_of(axes: Any) -> list[Any]:
    return [each for each in axes._twinned_axes.get_siblings(axes) if each is not axes]


def own_label(artist: Any) -> str | None:
    """Matplotlib gives what is unnamed a label that starts with an underscore."""
    label = artist.get_label()
    return None if label is None or str(label)[:1] in ("", "_") else str(label)


def colour_of(colour: Any) -> Hashable:
    return tuple(round(float(part), 3) for part in loaded("matplotlib.colors", "to_rgb")(colour))


def marker_of(line: Any) -> str | None:
    marker = str(line.get_marker())
    return None if marker in ("None", "none", "", " ") else marker


def looks_of(artist: Any) -> Hashable:
    """What a reader goes by, to find a thing in a legend."""
    if is_a(artist, "matplotlib.patches", "Patch"):
        paint = artist.get_facecolor() if artist.get_fill() else artist.get_edgecolor()
        return "patch", colour_of(paint), artist.get_hatch() or None
    if is_a(artist, "matplotlib.collections", "PathCollection"):
        colours = {colour_of(each) for each in artist.get_facecolor()}
        return ("dots", colours.pop()) if len(colours) == 1 else None
    if is_a(artist, "matplotlib.collections", "LineCollection") and len(artist.get_color()) == 1:
        return "line", colour_of(artist.get_color()[0]), (), None  # error bars, for their line
    if not is_a(artist, "matplotlib.lines", "Line2D"):
        return None
    if artist.get_linestyle() == "None":
        return "dots", colour_of(artist.get_markerfacecolor())
    dashes = getattr(artist, "_unscaled_dash_pattern", (0, None))[1]
    return "line", colour_of(artist.get_color()), tuple(dashes or ()), marker_of(artist)


class Legend:
    """The names that only a legend has, as after `legend(["a", "b"])` or in seaborn's plots."""

    def __init__(self, axes: Any, own_labels: set[str]) -> None:
        """`own_labels` are those that things in the figure bear themselves."""
        legends = [each.get_legend() for each in (axes, *twins_of(axes))] + axes.figure.legends
        self._texts: set[str] = set()
        names: dict[Hashable, set[str]] = {}
        for legend in filter(None, legends):
            handles = getattr(legend, "legend_handles", None) or vars(legend).get("legendHandles")
            for handle, text in zip(handles or (), legend.get_texts()):
                self._texts.add(text.get_text())
                if text.get_text() not in own_labels:
                    names.setdefault(looks_of(handle), set()).add(text.get_text())
        self._names = {looks: texts.pop() for looks, texts in names.items() if len(texts) == 1}

    def name_for(self, looks: Hashable) -> str | None:
        return None if looks is None else self._names.get(looks)

    def names(self, things: list[tuple[str | None, Hashable]]) -> list[str | None]:
        """Takes each thing's own label and its looks. Things that look alike get no name here."""
        counts = Counter(looks for _, looks in things)
        return [
            label if label in self._texts or counts[looks] > 1 else self.name_for(looks) or label
            for label, looks in things
        ]
