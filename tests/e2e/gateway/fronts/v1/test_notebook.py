"""Importing, exporting and editing a session's notebook."""

import copy
import json
import random
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import nbformat
import pytest
from nbformat import v4

PNG = "iVBORw0KGgo=\n"
MAX_CELLS = 50_000
MAX_BYTES = 64 * 2**20


class Notebook:
    def __init__(self, gateway, session_id=None):
        self.gateway = gateway
        self.session_id = session_id or gateway.post("/v1/sessions").expect(201).json["id"]
        self.path = f"/v1/sessions/{self.session_id}"

    def call(self, method, path, json=None, **options):
        return self.gateway.request(method, self.path + path, json, **options)

    def put(self, file):
        body = json.dumps(file) if isinstance(file, dict) else file
        return self.call("PUT", "/notebook", body=body.encode() if isinstance(body, str) else body)

    def file(self):
        return self.call("GET", "/notebook").expect(200).body.decode()

    def export(self):
        exported = json.loads(self.file())
        nbformat.validate(copy.deepcopy(exported))
        assert exported["nbformat_minor"] == 5
        return v4.to_notebook_json(exported)

    def add(self, source="", **fields):
        return self.call("POST", "/cells", {"source": source} | fields)

    def ids(self):
        return [cell["id"] for cell in json.loads(self.file())["cells"]]


@pytest.fixture(scope="module")
def shared_notebook(shared_gateway):
    notebook = Notebook(shared_gateway)
    yield notebook
    notebook.call("DELETE", "").expect(204)


@pytest.fixture
def notebook(gateway, shared_notebook):
    shared_notebook.put(v4.new_notebook()).expect(200)
    return shared_notebook


def sample():
    data = {
        "text/plain": "a\nb",
        "text/html": "<b>\n</b>",
        "image/png": PNG,
        "application/json": {"a": [1, {"b": None}], "c": {}},
    }
    outputs = [
        v4.new_output("stream", name="stdout", text="one\r\ntwo\rthree\u2028\x0c\x00\n"),
        v4.new_output("stream", name="stdout", text=""),
        v4.new_output("execute_result", data=data, execution_count=2),
        v4.new_output("display_data", data={"image/png": PNG}, metadata={"image/png": {"w": 1}}),
        v4.new_output("error", ename="E", evalue="é", traceback=["\x1b[31ma\nb", "c"]),
    ]
    return v4.new_notebook(
        cells=[
            v4.new_markdown_cell("# Café 😀", attachments={"a b.png": {"image/png": PNG}}),
            v4.new_markdown_cell('one\n"two"\n'),
            v4.new_code_cell(
                "x = 1\n\tx", execution_count=2, outputs=outputs, metadata={"tags": ["a"]}
            ),
            v4.new_code_cell("", metadata={"vendor": {"big": 10**40, "small": 1.5e-9}}),
            v4.new_raw_cell("\\raw", metadata={"format": "text/latex"}),
        ],
        metadata={"kernelspec": {"display_name": "Python", "name": "python3"}, "vendor": [[], {}]},
    )


def without_ids(notebook):
    return notebook | {"cells": [cell | {"id": None} for cell in notebook["cells"]]}


def many_cells(count, source="x"):
    cells = [{"id": f"c{i}", "cell_type": "code", "source": source} for i in range(count)]
    return {"nbformat": 4, "cells": cells}


def test_a_file_that_jupyter_saved_comes_back_byte_for_byte(notebook):
    for content in (sample(), v4.new_notebook()):
        file = nbformat.writes(content) + "\n"
        cells = notebook.put(file).expect(200).json["cells"]
        assert notebook.file() == file
        assert cells == [
            cell | {"index": index, "execution_id": None}
            for index, cell in enumerate(content.cells)
        ]


@pytest.mark.parametrize(
    "spell",
    [
        lambda file: "\ufeff" + file,
        lambda file: file.replace("\n", "\r\n"),
        lambda file: file.replace("\n", "\r"),
        lambda file: json.dumps(nbformat.reads(file, 4)),
        lambda file: json.dumps(json.loads(file), indent="\t") + "\n\n",
        lambda file: file.replace('"nbformat_minor": 5', '"nbformat_minor": 12'),
        lambda file: file.replace('"b": null', '"b": NaN'),
    ],
    ids=["bom", "crlf", "cr", "strings", "tabs-and-escapes", "future", "nan"],
)
def test_other_spellings_give_the_same_notebook(notebook, spell):
    content = sample()
    notebook.put(spell(nbformat.writes(content))).expect(200)
    assert notebook.export() == content


def test_an_old_minor_version_gets_lasting_ids(notebook):
    old = sample() | {"nbformat_minor": 0}
    for cell in old["cells"]:
        del cell["id"]
    ids = [cell["id"] for cell in notebook.put(old).expect(200).json["cells"]]
    assert without_ids(notebook.export()) == without_ids(sample())
    notebook.put(old).expect(200)
    assert notebook.ids() == ids
    assert len(set(ids)) == len(ids)


def test_version_3_converts_as_nbformat_converts_it(notebook):
    old = json.loads(nbformat.writes(sample(), version=3))
    old["metadata"]["signature"] = "sha256:0"
    old["worksheets"].append(
        {
            "cells": [
                {"cell_type": "heading", "level": 3, "source": ["two\n", "lines\n"]},
                {"cell_type": "markdown", "source": ["no", "breaks"]},
                {"cell_type": "code", "language": "python", "input": ["a", "b"], "outputs": []},
            ]
        }
    )
    notebook.put(old).expect(200)
    converted = nbformat.reads(nbformat.writes(nbformat.reads(json.dumps(old), 4)), 4)
    assert without_ids(notebook.export()) == without_ids(converted)


def test_outputs_of_any_shape_export_as_valid_ones(notebook):
    values = [None, -1, 1.5, True, "a", ["a"], [1], {}, {"text/plain": {}}, {"a/b+json": [1]}]
    keys = ["name", "text", "data", "metadata", "execution_count", "ename", "traceback", "other"]
    outputs = [
        {"output_type": kind} | dict.fromkeys(keys, value)
        for kind in ("stream", "display_data", "execute_result", "error")
        for value in values
    ]
    notebook.put({"cells": [{"cell_type": "code", "source": "", "outputs": outputs}]}).expect(200)
    assert len(notebook.export().cells[0].outputs) == len(outputs)


@pytest.mark.parametrize(
    ("file", "status", "message"),
    [
        (b"", 400, "empty"),
        ('{"cells": []}'.encode("utf-16"), 400, "UTF-16"),
        ('{"cells": []}'.encode("utf-16-le"), 400, "UTF-16"),
        ('{"cells": [],\n"é": 1}'.encode("cp1252"), 400, "not UTF-8: line 2"),
        (
            {"cells": [{"id": "a", "cell_type": "code", "source": 1}]},
            400,
            "cells[0] (id a): source",
        ),
        (many_cells(MAX_CELLS + 1), 413, "more than 50000 cells"),
    ],
    ids=["empty", "utf-16", "utf-16-no-bom", "cp1252", "source", "cells"],
)
def test_a_refused_file_leaves_the_notebook_alone(notebook, file, status, message):
    notebook.add(id="kept").expect(201)
    assert message in notebook.put(file).expect(status).json["message"]
    assert notebook.ids() == ["kept"]


def test_a_file_that_is_too_large_is_refused_before_it_is_sent(notebook):
    reply = notebook.call("PUT", "/notebook", headers={"Content-Length": str(MAX_BYTES + 1)})
    assert "64 MiB" in reply.expect(413).json["message"]


def test_a_full_notebook_takes_edits_but_no_more_cells(notebook):
    cells = notebook.put(many_cells(MAX_CELLS)).expect(200).json["cells"]
    assert [(cell["id"], cell["index"]) for cell in cells] == [
        (f"c{i}", i) for i in range(MAX_CELLS)
    ]
    assert "50000 cells" in notebook.add().expect(413).json["message"]
    assert notebook.call("PATCH", "/cells/c0", {"after": "c9"}).expect(200).json["index"] == 9
    notebook.call("DELETE", "/cells/c1").expect(204)
    assert notebook.add().expect(201).json["index"] == MAX_CELLS - 1


def test_cells_cannot_add_up_past_the_size_limit(notebook):
    source = "x" * (13 * 2**20)
    notebook.put(many_cells(4, source)).expect(200)
    assert "64 MiB" in notebook.add(source).expect(413).json["message"]
    notebook.call("PATCH", "/cells/c0", {"source": ""}).expect(200)
    assert notebook.add(source).expect(201).json["index"] == 4


def test_imports_at_the_same_time_do_not_mix(notebook):
    files = [many_cells(600, f"file {n}") for n in range(4)]

    def put(file):
        with notebook.gateway.socket() as connection:
            body = json.dumps(file).encode()
            head = notebook.gateway.headers({"Host": "localhost", "Content-Length": len(body)})
            lines = "".join(f"{name}: {value}\r\n" for name, value in head.items())
            connection.sendall(
                f"PUT {notebook.path}/notebook HTTP/1.1\r\n{lines}\r\n".encode() + body
            )
            # Every other client leaves without waiting for its answer.
            return files.index(file) % 2 or connection.recv(12) == b"HTTP/1.1 200"

    with ThreadPoolExecutor(len(files)) as pool:
        assert all(pool.map(put, files))
    notebook.gateway.check()
    cells = notebook.call("GET", "/cells?limit=200&after=c399").expect(200).json["cells"]
    assert len(cells) == 200
    assert len({cell["source"] for cell in cells}) == 1


def test_a_cell_is_added_edited_and_deleted(notebook):
    attachments = {"a.png": {"image/png": PNG}}
    cell = (
        notebook.add(["a\n", "\0"], cell_type="markdown", attachments=attachments).expect(201).json
    )
    path = f"/cells/{cell['id']}"
    common = {"id": cell["id"], "index": 0, "execution_id": None, "source": "a\n\0"}
    assert cell == common | {"cell_type": "markdown", "metadata": {}, "attachments": attachments}
    assert notebook.call("GET", path).expect(200).json == cell

    change = {"cell_type": "code", "metadata": {"n": 10**40}}
    assert "attachments" in notebook.call("PATCH", path, change).expect(400).json["message"]
    changed = notebook.call("PATCH", path, change | {"attachments": None}).expect(200).json
    assert changed == common | change | {"outputs": [], "execution_count": None}
    assert notebook.export().cells[0].metadata == change["metadata"]

    notebook.call("DELETE", path).expect(204)
    for method in ("GET", "PATCH", "DELETE"):
        assert cell["id"] in notebook.call(method, path).expect(404).json["message"]


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        ({}, 400, '"source" is required'),
        ([], 400, "JSON object"),
        ({"source": None}, 400, '"source" is required'),
        ({"source": 1}, 400, "source must be"),
        ({"source": "", "outputs": []}, 400, '"outputs"'),
        ({"source": "", "id": "a b"}, 400, '"id"'),
        ({"source": "", "id": "first"}, 409, "already"),
        ({"source": "", "cell_type": "sql"}, 400, "cell_type"),
        ({"source": "", "metadata": {"tags": "a"}}, 400, "metadata.tags"),
        ({"source": "", "index": 2}, 400, '"index" must be from 0 to 1'),
        ({"source": "", "index": -1}, 400, '"index"'),
        ({"source": "", "index": "0"}, 400, '"index"'),
        ({"source": "", "after": "nothing"}, 400, '"after": there is no cell nothing'),
        ({"source": "", "after": "first", "index": 0}, 400, "either"),
    ],
)
def test_a_wrong_field_is_named(notebook, body, status, message):
    notebook.add(id="first").expect(201)
    assert message in notebook.call("POST", "/cells", body).expect(status).json["message"]
    assert notebook.ids() == ["first"]


def test_a_cell_s_body_is_read_as_other_bodies_are(notebook):
    notebook.add(id="first").expect(201)
    body = '\ufeff{"source": "1", "id": null, "cell_type": null, "index": 0.0}'.encode()
    cell = notebook.call("POST", "/cells", body=body).expect(201).json
    assert (cell["cell_type"], cell["index"]) == ("code", 0)
    assert notebook.call("PATCH", f"/cells/{cell['id']}", {"source": None}).json == cell


def test_cells_keep_the_order_that_a_list_would(notebook):
    choose = random.Random(1)
    expected = []
    # Adding at one spot again and again uses up the room between two cells.
    for n in range(120):
        index = min(n, 1) if n < 60 else n - 30
        assert notebook.add(id=f"c{n}", index=index).expect(201).json["index"] == index
        expected.insert(index, f"c{n}")
    for _ in range(80):
        moved = expected.pop(choose.randrange(len(expected)))
        index = choose.choice([0, 1, 2, len(expected), choose.randrange(len(expected))])
        place = {"after": expected[index - 1]} if index % 2 else {"index": index}
        assert notebook.call("PATCH", f"/cells/{moved}", place).expect(200).json["index"] == index
        expected.insert(index, moved)
    assert notebook.ids() == expected


def test_cells_are_listed_in_pages(notebook):
    assert notebook.call("GET", "/cells").expect(200).json == {"cells": [], "next": None}
    cells = notebook.put(many_cells(4)).expect(200).json["cells"]
    first = notebook.call("GET", "/cells?limit=2").expect(200).json
    second = notebook.call("GET", f"/cells?limit=2&after={first['next']}").expect(200).json
    assert first["cells"] + second["cells"] == cells
    assert second["next"] is None
    assert '"after"' in notebook.call("GET", "/cells?after=gone").expect(400).json["message"]


def test_a_notebook_outlives_a_crash_and_goes_with_its_session(serve, scratch):
    flags = ("--state-dir", scratch.path / "state")
    notebook = Notebook(serve(*flags, config={"linger_s": 0}))
    notebook.put(many_cells(300)).expect(200)
    notebook.put(sample()).expect(200)
    notebook.add("last").expect(201)
    file = notebook.file()
    notebook.gateway.crash()

    notebook = Notebook(serve(*flags), notebook.session_id)
    assert notebook.file() == file
    notebook.add("while stopped").expect(201)
    notebook.call("DELETE", "").expect(204)
    notebook.call("GET", "/notebook").expect(404)

    path = notebook.gateway.state_dir / "store.db"
    with closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True)) as store:
        rows = "SELECT 1 FROM cells UNION SELECT 1 FROM notebooks"
        notebook.gateway.process.wait_until(
            lambda: not store.execute(rows).fetchall(), "the notebook's rows to go"
        )
