"""An execution's `text`: what a model reads of results that were made for a browser."""

import re

import pytest

SALES = "pd.DataFrame({'month': ['Jan', 'Feb', 'Jan'], 'sum': [1.5, 20, 3], 'area': [*'nns']})"


@pytest.fixture(scope="module")
def text(python):
    python.run(f"from IPython.display import *; sales = {SALES}")
    return lambda code: python.run(code)["text"]


def test_a_styler_is_its_formatted_table(text):
    code = """(sales.set_index(["area", "month"]).assign(secret=1).style
    .format("${:.2f}").hide(["secret"], axis="columns").set_caption("Sales & more"))"""

    assert text(code).splitlines() == [
        "Sales & more",
        "|||sum|",
        "|-|-|-|",
        "|area|month||",
        "|n|Jan|$1.50|",
        "|n|Feb|$20.00|",
        "|s|Jan|$3.00|",
    ]


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("HTML('<h1>Done</h1><script>x()</script><p>3 &lt; <b>4</b>')", "# Done\n3 < 4"),
        ("HTML('<script>x()</script>')", "[text/html]"),
        ("Markdown('**a**')", "**a**"),
        ("Latex('$x^2$')", "$x^2$"),
        ("JSON({'a': [1]})", '{"a": [1]}'),
        ("Javascript('x()')", "[application/javascript]"),
        ("SVG('<svg><text>label</text></svg>')", "[image/svg+xml] label"),
        ("IFrame('page.html', 9, 9)", "[iframe: page.html]"),
        ("type('Report', (), {'_repr_html_': lambda _: '<i>fine</i>'})()", "fine"),
        ("display({'text/csv': 'a,b'}, raw=True)", "a,b"),
        ("int", "int"),
        ("Pretty('\\033[1mbold\\033[0m \\x9b31m1%\\rbold 2%')", "bold 2%"),
    ],
)
def test_other_formats_speak_where_plain_text_does_not(text, code, expected):
    assert text(code) == expected


def test_every_result_comes_in_order(text):
    text("get_ipython().ast_node_interactivity = 'all'")
    shown = text("'a'\nHTML('<b>b</b>')\nprint('c')\npd.Series([4])")
    text("get_ipython().ast_node_interactivity = 'last_expr'")

    assert shown == "'a'\nb\nc\n0    4\ndtype: int64"


def test_plotly(text):
    expected = """[Plotly figure] Sales
x axis: month
y axis (log): sum
- bar "n"; x: Jan, Feb; y: 1.5, 20
- bar "s"; x: Jan; y: 3"""
    text("""import plotly.express as px, plotly.graph_objects as go
bars = px.bar(sales, x="month", y="sum", color="area", title="Sales", log_y=True)""")

    assert text("bars") == expected
    assert text("bars.show()") == expected
    assert text("HTML('<p>Above' + bars.to_html(include_plotlyjs=False))") == f"Above\n{expected}"
    assert text("go.Figure(go.Scatter(y=np.arange(-500, 500), mode='lines', yaxis='y2'))") == (
        "[Plotly figure]\n- scatter (lines) on y2; y: 1000 values between -500 and 499"
    )
    many = text("go.Figure([go.Pie(labels=['a'], values=[i]) for i in range(100)])").splitlines()
    assert (many[1], many[-1]) == ("- pie; labels: a; values: 0", "[41 more left out]")


@pytest.mark.parametrize(
    ("code", "series"),
    [
        ("px.imshow([[1, 2, 3], [4, 5, 6]])", ['- heatmap "0"; z (shape 2, 3): 1, 2, 3, 4, 5, 6']),
        ("go.Figure(go.Heatmap(z=[[1], [2]]))", ["- heatmap; z (shape 2, 1): 1, 2"]),
        ("go.Figure(go.Box(q1=[1], median=[2], q3=[3]))", ["- box; q1: 1; median: 2; q3: 3"]),
        (
            "go.Figure(go.Scatter(y=[1], marker={'size': [7], 'color': 'red'}))",
            ["- scatter; y: 1; marker size: 7"],
        ),
        (
            "go.Figure(go.Sankey(node_label=[*'ab'], link=dict(target=[1], value=[8])))",
            ["- sankey; node label: a, b; link target: 1; link value: 8"],
        ),
        (
            "go.Figure(go.Table(header_values=['a'], cells_values=[[1, 2], ['x', 'y']]))",
            ["- table", "  a: 1, 2", "  column: x, y"],
        ),
        ("px.parallel_coordinates(sales)", ["- parcoords", "  sum: 1.5, 20, 3"]),
        (
            "px.pie(sales, values='sum').update(frames=[{}, {}])",
            ["- pie; values: 1.5, 20, 3", "[the start of an animation; frames: 2]"],
        ),
    ],
)
def test_plotly_traces_that_keep_their_data_elsewhere(text, code, series):
    shown = text(f"import plotly.express as px, plotly.graph_objects as go\n{code}")

    assert shown.splitlines()[1:] == series


def test_altair(text):
    expected = """[Vega-Lite figure] Sales
- bar
  color = area: n, s
  x = month: Jan, Feb, Jan
  y "Euros" = mean(sum)"""
    text("""import altair as alt
base = alt.Chart(sales)
bars = base.mark_bar().encode(x="month", y=alt.Y("mean(sum)", title="Euros"), color="area")""")

    assert text("bars.properties(title='Sales')") == expected
    assert text(
        "with alt.renderers.enable('mimetype'): display(bars.properties(title='Sales'))"
    ) == (expected)

    # Values that the browser would filter are not passed off as the chart's.
    dots = "base.mark_point().encode(y='sum')"
    assert text(f"{dots} | {dots}.transform_filter('datum.sum > 2')") == (
        "[Vega-Lite figure]\n- point\n  y = sum: 1.5, 20.0, 3.0\n- point\n  y = sum"
    )


def test_bokeh(text):
    text("import bokeh.plotting as bk, bokeh.layouts; bk.output_notebook()")
    code = """plot = bk.figure(title="Sales", x_axis_label="Day", y_axis_type="log")
source = bk.ColumnDataSource({"day": [1, 2, 3], "sum": sales["sum"].to_numpy()})
plot.line("day", "sum", source=source, legend_label="total")
plot.scatter("day", "sum", source=source)
bk.show(bokeh.layouts.row(plot))"""

    assert text(code).splitlines()[1:] == [
        "[Bokeh figure] Sales",
        "x axis: Day",
        "y axis (log)",
        '- Line "total"; x = day: 1, 2, 3; y = sum: 1.5, 20, 3',
        "- Scatter; x = day: 1, 2, 3; y = sum: 1.5, 20, 3",
    ]


def without_times(text):
    return re.sub(r" \[\d\d:\d\d.*\]", "", text)


def test_a_progress_bar_shows_its_last_state(text):
    code = """from tqdm.auto import tqdm
for i in tqdm(range(30), desc="a<b"):
    for _ in tqdm(range(2), leave=False):
        pass
print("then")
bar = tqdm(total=10)
bar.update(4)
bar.refresh();"""

    assert without_times(text(code)).splitlines() == [
        "a<b: 100%|██████████| 30/30",
        "then",
        "40%|████      | 4/10",
    ]


def test_widgets_show_their_last_state(text):
    code = """import ipywidgets as w
bar, pick = w.IntProgress(max=8, description="Rows"), w.Dropdown(options=["a", "b"])
display(w.VBox([w.HBox([w.Label("Choose"), pick]), bar]), w.IntSlider(3))
bar.value, pick.value = 4, "b"
"""

    assert text(code).splitlines() == [
        "Choose [Dropdown: b]",
        "Rows|█████     | 4/8",
        "IntSlider(value=3)",
    ]


@pytest.mark.parametrize(
    ("kernel", "cases"),
    [
        (
            "ir",
            {
                "4:6": "[1] 4 5 6",
                "data.frame(a = c('x', '<'))": "  a\n1 x\n2 <",
                "IRdisplay::display_markdown('# A')": "# A",
                "htmltools::tags$p('a', htmltools::tags$b('b'))": "a b",
            },
        ),
        (
            "deno",
            {"({a: [1, 'x']})": '{ a: [ 1, "x" ] }', "Deno.jupyter.html`<li>a`": "- a"},
        ),
    ],
)
def test_other_languages(notebook_in, kernel, cases):
    with notebook_in(kernel) as notebook:
        assert {code: notebook.run(code)["text"] for code in cases} == cases


def test_a_result_with_a_display_id_takes_later_updates(python):
    send = """kernel = get_ipython().kernel
content = {"data": {"text/plain": "old"}, "metadata": {}, "transient": {"display_id": "r"}}
kernel.send_response(kernel.iopub_socket, "execute_result", content | {"execution_count": 7});"""
    first = python.run(send)

    python.run("from IPython.display import update_display as update")
    python.run("update({'text/plain': 'new'}, raw=True, display_id='r')")

    stored = python.gateway.get(f"{python.path}/executions/{first['id']}").expect(200).json
    assert first["text"] == "old"
    assert stored["outputs"] == [
        {
            "output_type": "execute_result",
            "execution_count": 7,
            "data": {"text/plain": "new"},
            "metadata": {},
        }
    ]
