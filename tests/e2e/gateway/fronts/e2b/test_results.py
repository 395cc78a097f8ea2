"""The `text` of E2B's results."""

from support.languages import require_kernel


def texts(lines):
    return [line.get("text") for line in lines if line["type"] == "result"]


def test_every_result_has_a_text_to_read(sandbox):
    code = """from IPython.display import HTML, Pretty
display(HTML("<b>'a'</b>"), Pretty("\\033[1m1%\\r2%"), "")
raise ValueError("\\033[31mred")"""

    lines = sandbox.execute(code)

    assert texts(lines) == ["'a'", "2%", ""]
    assert [line["value"] for line in lines if line["type"] == "error"] == ["red"]


def test_every_result_comes_in_order(sandbox):
    sandbox.execute("get_ipython().ast_node_interactivity = 'all'")
    lines = sandbox.execute("'a'\n[2]")
    sandbox.execute("get_ipython().ast_node_interactivity = 'last_expr'")

    assert texts(lines) == ["a", "[2]"]


def test_denos_results_have_no_colours(sandbox):
    require_kernel("deno")

    assert texts(sandbox.execute("({a: [1, 'x']})", language="js")) == ['{ a: [ 1, "x" ] }']
    assert texts(sandbox.execute("'a'", language="js")) == ["a"]
