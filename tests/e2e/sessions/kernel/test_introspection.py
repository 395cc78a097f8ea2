import pytest

from support import wait_for
from support.languages import require_kernel


def test_variables_have_a_type_a_shape_and_a_preview(python):
    cases = {
        "42": ("int", None, "42"),
        "'é' * 1000": ("str", [1000], "'" + "é" * 198 + "…"),
        "{'a': [1, None]}": ("dict", [1], "{'a': [1, None]}"),
        "list(range(10**6))": ("list", [10**6], "[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, …]"),
        "np.zeros((1, 2))": ("ndarray", [1, 2], "float64: 0.0, 0.0"),
        "pd.DataFrame({'a': [1, 2, 3]})": ("DataFrame", [3, 1], "columns: 'a'"),
        "pl.Series([1, 2])": ("Series", [2], "Int64: 1, 2"),
        "duckdb.sql('SELECT error($$ran$$) e')": ("DuckDBPyRelation", None, "columns: 'e'"),
        "1 << 100_000": ("int", None, "<int of 100001 bits>"),
        "'\\ud800'": ("str", [1], "'\\ud800'"),
    }
    python.run("\n".join(f"v{i} = {code}" for i, code in enumerate(cases)))
    variables = python.variables()
    assert [tuple(variables[f"v{i}"].values()) for i in range(len(cases))] == list(cases.values())
    assert not {"pd", "In", "Out", "exit", "_"} & set(variables)


def test_a_preview_says_what_the_value_is(python):
    cases = {
        "np.float64('nan')": "nan",
        "np.float32(19.99)": "19.99",
        "np.float32([19.99, np.inf])": "float32: 19.99, inf",
        "np.datetime64('NaT', 's')": "NaT",
        "np.ma.array([1, 2], mask=[0, 1])": "int64: 1, --",
        "[np.str_('1'), np.bytes_(b'a'), np.True_, pd.NA, pd.NaT]": "['1', b'a', True, <NA>, NaT]",
        "np.dtype('int64')": "int64",
        "[pd.Int8Dtype(), pl.List(pl.Int8), pa.int8()]": "[Int8, List(Int8), int8]",
        "duckdb.sql('SELECT 1').types": "[INTEGER]",
        "pd.Series([5, 6], [2023, 2024])": "int64: {2023: 5, 2024: 6}",
        "pd.Series([19.99], dtype='float32')": "float32: 19.99",
        "pd.Index(['a'])": "str: 'a'",
        "pl.Series([1]).cast(pl.Time)": "Time: 00:00:00.000000001",
        "pa.array([[np.nan, None]])": "list<item: double>: [NaN, None]",
        "__import__('enum').IntEnum('Level', 'LOW').LOW": "Level.LOW",
        "__import__('pathlib').Path('/a')": "/a",
        "[(1,), set(), 1j, int]": "[(1,), set(), 1j, <class int>]",
        "2**64": str(2**64),
    }
    python.run("\n".join(f"p{i} = {code}" for i, code in enumerate(cases)))
    variables = python.variables()
    assert [variables[f"p{i}"]["preview"] for i in range(len(cases))] == list(cases.values())


def test_a_preview_in_r_says_what_the_value_is(notebook_in):
    cases = {
        "c(0.1 + 0.2, 19.99, 2^53 + 2, NaN, NA, -Inf)": (
            "0.30000000000000004, 19.99, 9007199254740994, NaN, NA, -Inf"
        ),
        "c(a = 1L, 2L)": "a = 1, 2",
        "character()": "character(0)",
        "factor(c('NA', NA))": "NA, <NA>",
        "as.Date(c('2024-02-29', NA))": "2024-02-29, NA",
        "as.POSIXct('2024-02-29 00:00:00.1', tz = 'UTC')": "2024-02-29 00:00:00.1 UTC",
        "as.POSIXlt(c('2024-02-29', NA), tz = 'Asia/Tokyo')": "2024-02-29 00:00:00 JST, NA",
        "as.difftime(1.5, units = 'hours')": "1.5 hours",
        "table(c('x', 'x', 'y'))": "x = 2, y = 1",
        "list(a = 1:2, list('b', NULL), sum)": 'list(a = c(1, 2), list("b", NULL), <function>)',
        "y ~ x + 1": "y ~ x + 1",
        "package_version('1.2')": "1.2",
        "c(1i, 0.1 + 0.2)": "0+1i, 0.3+0i",
    }
    with notebook_in("ir") as notebook:
        notebook.run("\n".join(f"p{i} <- {code}" for i, code in enumerate(cases)))
        variables = notebook.variables()
    assert [variables[f"p{i}"]["preview"] for i in range(len(cases))] == list(cases.values())
    assert variables["p6"]["shape"] == [2]


def test_listing_runs_none_of_the_users_methods(python):
    python.run(
        """
calls = []
def note(*_): calls.append(1); raise SystemExit
methods = dict.fromkeys('__repr__ __str__ __len__ __iter__ __getattribute__ __eq__'.split(), note)
Meta = type('M', (type,), {'__name__': property(note), '__eq__': note, '__hash__': type.__hash__})
odd = Meta('Odd', (), methods)()
odd_list = type('OddList', (list,), methods)([odd])
loop = []; loop += [loop] * 100
"""
    )
    variables = python.variables()
    assert variables["odd"] == {"type": "Odd", "shape": None, "preview": "<Odd>"}
    assert variables["odd_list"] == {"type": "OddList", "shape": [1], "preview": "[<Odd>]"}
    assert len(variables["loop"]["preview"]) == 200
    assert python.run("del odd, odd_list, loop; print(calls)")["stdout"] == "[]\n"


def test_too_many_variables_are_cut_off(notebook_in):
    with notebook_in("debian") as notebook:
        notebook.run("globals().update({f'v{i}': i for i in range(1001)})")
        listing = notebook.gateway.get(f"{notebook.path}/variables").json
        assert (len(listing["variables"]), listing["truncated"]) == (1000, True)


def test_cursors_count_code_points(python):
    python.run("unusual_name = 1")
    answer = python.post("complete", code="'😀😀'; unusual_n + 1", cursor_pos=15).expect(200).json
    assert answer == {"matches": ["unusual_name"], "cursor_start": 6, "cursor_end": 15}


def test_inspection_gives_text_without_colours(python):
    python.run("def twice(x):\n    'Doubles it.'\n    return x + x")
    brief = python.post("inspect", code="twice").expect(200).json
    assert brief["found"]
    assert "Docstring: Doubles it." in brief["text"]
    assert "\x1b" in brief["data"]["text/plain"]
    assert "return x + x" in python.post("inspect", code="twice", detail_level=1).json["text"]
    assert python.post("inspect", code="absent").json == {"found": False, "text": "", "data": {}}


@pytest.mark.parametrize(
    ("route", "body", "status", "cause"),
    [
        ("complete", {}, 400, "code"),
        ("complete", {"code": "😀", "cursor_pos": 2}, 400, "cursor_pos"),
        ("complete", {"code": "", "detail_level": 0}, 400, "detail_level"),
        ("inspect", {"code": "", "detail_level": 2}, 400, "detail_level"),
        ("inspect", {"code": "", "kernel": "sql"}, 400, "SQL"),
        ("inspect", {"code": "", "kernel": "cobol"}, 400, "cobol"),
    ],
)
def test_a_bad_question_is_named(python, route, body, status, cause):
    assert cause in python.post(route, **body).expect(status).json["message"]


def test_a_question_to_a_busy_kernel_gives_up_without_harming_the_cell(notebook_in):
    with notebook_in("debian") as notebook:
        gateway = notebook.gateway
        code = "import os, time\nwhile not os.path.exists('go'): time.sleep(0.01)"
        started = notebook.post("execute", code=code, mode="detach").expect(202).json
        path = f"{notebook.path}/executions/{started['id']}"
        wait_for(lambda: gateway.get(notebook.path).json["state"] == "busy")
        with pytest.raises(TimeoutError):
            gateway.get(f"{notebook.path}/variables", timeout=0.1)

        assert "busy" in gateway.get(f"{notebook.path}/variables").expect(503).json["message"]
        gateway.request("PUT", f"{notebook.path}/files/go", body=b"").expect(201)
        assert gateway.get(f"{path}?wait_s=50").json["status"] == "ok"


def test_a_kernel_that_dies_under_a_question_says_so_in_the_next_cell(notebook_in):
    with notebook_in("debian") as notebook:
        notebook.run("import os; get_ipython().kernel.do_inspect = lambda *_, **__: os._exit(3)")
        assert "ended" in notebook.post("inspect", code="x").expect(409).json["message"]
        assert "restarted" in notebook.run("1")["stderr"]


def test_the_list_of_kernels_says_what_may_be_named(polyglot):
    require_kernel("deno")
    listing = polyglot.get("/v1/kernels").expect(200).json
    aliases = {kernel["name"]: kernel["aliases"] for kernel in listing["kernels"]}
    assert listing["default"] == "python3"
    assert aliases["python3"] == ["python", "py"]
    assert aliases["debian"] == aliases["sql"] == []
    assert aliases["deno"] == ["typescript", "ts", "javascript", "js"]
