"""A chart's data and labels are the figure's own, or its type is unknown."""

import json

import pytest

from support.e2b import Sandbox

# Each figure is described as a cell's would be, but without the cost of drawing it.
SET_UP = """
import datetime as dt, json, numpy as np, pandas as pd, seaborn as sns, matplotlib.pyplot as plt
sales = pd.DataFrame({"day": [*"aabb"], "shop": [*"pqpq"], "n": [1, 2, 3, 4], "m": [5, 6, 7, 8]})
wide = pd.DataFrame({"p": [0.1, 1], "q": [0.2, 4]}, ["a", "b"])
spread = pd.DataFrame({"day": "a", "shop": [*"pppqqq"], "n": [1, 2, 3, 5, 7, 9]})
def chart():
    formatters = get_ipython().display_formatter.formatters
    print(json.dumps(formatters["application/vnd.cellblock.chart+json"](plt.gcf())))
    plt.close("all")
"""
UNKNOWN = ("unknown", [])


def line(**series):
    return "line", [(name.replace("_", " "), points) for name, points in series.items()]


def scatter(**series):
    return "scatter", line(**series)[1]


def bars(*elements):
    return "bar", list(elements)


def boxes(*elements):
    return "box_and_whisker", list(elements)


WIDE = bars(("a", 0.1, "p"), ("b", 1, "p"), ("a", 0.2, "q"), ("b", 4, "q"))
BY_SHOP = {"p": [["a", 1], ["b", 3]], "q": [["a", 2], ["b", 4]]}

CASES = {
    # Ornaments are no series.
    "plt.errorbar([1, 2], [4, 9], yerr=[1, 2], capsize=4, label='m')": line(m=[[1, 4], [2, 9]]),
    "plt.errorbar([1], [4], xerr=1, yerr=1); plt.legend(['e'])": line(e=[[1, 4]]),
    "plt.stem([1, 2], [4, 9], label='s')": line(s=[[1, 4], [2, 9]]),
    "plt.plot([5]); plt.axhline(1); plt.axvspan(0, 1); plt.axline((0, 0), slope=1)": line(
        Line_0=[[0, 5]]
    ),
    "plt.plot([1, 2], label='a'); plt.fill_between([0, 1], 0, 3)": line(a=[[0, 1], [1, 2]]),
    "plt.plot([1], visible=False); plt.plot([2, np.nan])": line(Line_0=[[0, 2], [1, None]]),
    "plt.bar(['a'], [2], yerr=1, capsize=3, label='b')": bars(("a", 2, "b")),
    # Names that only a legend has.
    "plt.plot([1]); plt.plot([2], label='x'); plt.legend(['a', 'b'])": line(a=[[0, 1]], b=[[0, 2]]),
    "plt.plot([1], 'k'); plt.plot([2], 'k', label='b'); plt.legend()": line(
        Line_0=[[0, 1]], b=[[0, 2]]
    ),
    "plt.pie([3, 1]); plt.legend(['a', 'b'])": ("pie", [("a", 270, 1), ("b", 90, 1)]),
    "sns.lineplot(sales, x='day', y='n', hue='shop')": line(**BY_SHOP),
    "sns.lineplot(sales, x='day', y='n', style='shop')": line(**BY_SHOP),
    "sns.scatterplot(sales, x='day', y='n', hue='shop')": scatter(**BY_SHOP),
    "sns.relplot(sales, x='day', y='n', hue='shop')": scatter(**BY_SHOP),
    "sns.pointplot(sales, x='day', y='n', capsize=0.1)": line(Line_0=[["a", 1.5], ["b", 3.5]]),
    "sns.lineplot(sales, x='day', y='n', err_style='bars')": line(Line_0=[["a", 1.5], ["b", 3.5]]),
    "sns.stripplot(sales[:2], x='day', y='n')": scatter(Group_0=[["a", 1], ["a", 2]]),
    # Axes.
    "plt.loglog([10], [1e-3])": line(Line_0=[[10, 0.001]]),
    "plt.plot([dt.datetime.fromisoformat('2026-01-02T03:00+02:00')], [1])": line(
        Line_0=[["2026-01-02T03:00:00+02:00", 1]]
    ),
    "pd.Series([1, 2], pd.bdate_range('2026-01-02', periods=2), name='s').plot()": line(
        s=[["2026-01-02T00:00:00", 1], ["2026-01-05T00:00:00", 2]]
    ),
    "pd.Series([1, 2], pd.date_range('2026-01-04', periods=2, freq='W'), name='s').plot()": line(
        s=[["2026-01-04T00:00:00", 1], ["2026-01-11T00:00:00", 2]]
    ),
    "wide.plot()": line(p=[[0, 0.1], [1, 1]], q=[[0, 0.2], [1, 4]]),
    # Bars.
    "wide.plot.bar()": WIDE,
    "wide.plot.barh(stacked=True)": WIDE,
    "for i, c in enumerate(wide): plt.bar(np.arange(2) + i / 3, wide[c], 1 / 3, label=c)\n"
    "plt.xticks([1 / 6, 7 / 6], wide.index)": WIDE,
    "sns.barplot(sales, x='day', y='n', hue='shop')": bars(
        ("a", 1, "p"), ("b", 3, "p"), ("a", 2, "q"), ("b", 4, "q")
    ),
    "sns.barplot(sales, y='day', x='n', capsize=0.2)": bars(
        ("a", 1.5, "Group 0"), ("b", 3.5, "Group 0")
    ),
    "plt.hist([0, 0, 4], 2, label='h'); plt.gca().xaxis.set_major_formatter('${x}')": bars(
        ("1", 2, "h"), ("3", 1, "h")
    ),
    "plt.bar([dt.date(2026, 1, 2)], [0], label='d')": bars(("2026-01-02T00:00:00+00:00", 0, "d")),
    "plt.bar([*'abc'], [1, 2, 3], label='b'); plt.xticks([0, 2])": bars(
        ("a", 1, "b"), ("b", 2, "b"), ("c", 3, "b")
    ),
    # Boxes.
    "plt.boxplot([1, 2, 3, 4, 50], showmeans=True, meanprops={'marker': 'o'}, sym='^', "
    "capwidths=0.5, widths=0.5)": boxes(("1", 1, 2, 3, 4, 4, [50])),
    "sns.boxplot(spread, x='day', y='n', hue='shop')": boxes(
        ("a, p", 1, 1.5, 2, 2.5, 3, []), ("a, q", 5, 6, 7, 8, 9, [])
    ),
    "spread.plot.box()": boxes(("n", 1, 2.25, 4, 6.5, 9, [])),
    # What no chart can hold.
    "plt.bar(range(9), range(9)); plt.xticks([0, 4, 8], [*'abc'])": UNKNOWN,
    "plt.bar([*'ab'], [1, 1], bottom=[0, 5])": UNKNOWN,
    "plt.bar([*'ab'], [*'12'])": UNKNOWN,
    "plt.bar([0, 1], [1, 2]); plt.plot([3, 4])": UNKNOWN,
    "plt.hist([1, 2], histtype='step')": UNKNOWN,
    "plt.boxplot([1, 2, 3], notch=True)": UNKNOWN,
    "plt.imshow([[1]]); plt.plot([0])": UNKNOWN,
    "plt.contour([[0, 1], [1, 2]]); plt.plot([0])": UNKNOWN,
    "plt.stackplot([0, 1], [1, 2], [3, 4]); plt.plot([4, 6])": UNKNOWN,
    "plt.subplot(polar=True).bar([1], [2])": UNKNOWN,
    "plt.subplot(projection='3d').plot([1], [2], [3])": UNKNOWN,
    "wide.plot.area()": UNKNOWN,
    "sns.violinplot(spread, x='shop', y='n')": UNKNOWN,
    "sns.heatmap(wide)": UNKNOWN,
}


@pytest.fixture(scope="module")
def chart(shared_gateway):
    with Sandbox.create(shared_gateway) as sandbox:

        def run(code):
            lines = sandbox.execute(code)
            assert [line for line in lines if line["type"] == "error"] == []
            return "".join(line["text"] for line in lines if line["type"] == "stdout")

        run(SET_UP)
        yield lambda code: json.loads(run(f"{code}\nchart()"))


def summary(chart):
    return chart["type"], [tuple(element.values()) for element in chart["elements"]]


@pytest.mark.parametrize("code", CASES)
def test_a_chart_is_the_figures_own(chart, code):
    assert summary(chart(code)) == CASES[code]


def test_twin_axes_are_two_charts_over_one_axis(chart):
    both = chart("""plt.bar(['a'], [1], label='n'); plt.xlabel('Day'); plt.ylabel('Count')
plt.title('T', loc='left'); plt.twinx().plot([0], [0.5], label='r'); plt.ylabel('Rate (%)')""")

    left, right = both["elements"]
    assert (summary(left), left["title"], left["y_label"]) == (bars(("a", 1, "n")), "T", "Count")
    assert (summary(right), right["x_label"], right["y_unit"]) == (line(r=[["a", 0.5]]), "Day", "%")


def test_a_shared_axis_names_the_bars_of_every_plot(chart):
    top, bottom = chart("wide.plot.bar(subplots=True, sharex=True)")["elements"]

    assert summary(top)[1] + summary(bottom)[1] == WIDE[1]
