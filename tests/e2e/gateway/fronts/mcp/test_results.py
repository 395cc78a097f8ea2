"""What an agent reads of a cell that has several results, or one made for a browser."""

EVERY_RESULT = """import pandas as pd
get_ipython().ast_node_interactivity = "all"
"""


def test_every_result_comes_in_order(agent):
    agent.run(EVERY_RESULT)
    try:
        text = agent.run("'first'\npd.Series([7])\npd.DataFrame({'a': [1]})\nprint('last')")
    finally:
        agent.run("get_ipython().ast_node_interactivity = 'last_expr'")

    assert text.splitlines() == [
        "'first'",
        "0    7",
        "dtype: int64",
        "|a|",
        "|-|",
        "|1|",
        "[1 row. Types: int64]",
        "last",
    ]


def test_a_styler_keeps_its_formats(agent):
    code = "import pandas as pd; pd.DataFrame({'a': [0.25]}).style.format('{:.0%}').hide()"

    assert agent.run(code).strip() == "|a|\n|-|\n|25%|"


def test_a_pivot_says_what_its_columns_are(agent):
    code = "import pandas as pd; pd.DataFrame({2024: [1]}).rename_axis(columns='year')"

    assert agent.run(code).splitlines()[-1] == "[1 row. Columns by year. Types: int64]"
