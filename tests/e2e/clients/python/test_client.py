"""The Python client's calls, against a real gateway."""

import base64
import json
import os
import pickle
import random
from contextlib import closing
from dataclasses import fields
from urllib.parse import urlsplit

import nbformat
import pytest

import cellblock
from support import wait_for

NAMES = ["a b.txt", "é/ü.txt", "100%.txt", "%41", "a#b?c=d&e+f", "line\nbreak", "back\\slash"]
SERVER = """
import http.server, threading
server = http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
threading.Thread(target=server.serve_forever, daemon=True).start()
server.server_port
"""


def test_a_session_from_start_to_end(client):
    limits, metadata = {"memory_mb": 700}, {"ticket": 7}
    with client.create_session(limits=limits, env={"WHO": "ada"}, metadata=metadata) as session:
        assert (session.info.limits["memory_mb"], session.info.metadata) == (700, metadata)
        assert session.execute("import os; name = os.environ['WHO']; print(name)").stdout == "ada\n"
        assert client.session(session.id).execute("name").text.strip() == "'ada'"
        assert session.id in [other.id for other in client.sessions(state="running")]
        assert session.id not in [other.id for other in client.sessions(state="stopped")]
        session.restart()
        assert session.execute("name").error.ename == "NameError"
        assert [run.status for run in session.executions()] == ["ok", "ok", "error"]
        with pytest.raises(cellblock.Forbidden, match=r"example\.org"):
            session.allow_hosts(["example.org"])
        session.allow_hosts([])
    with pytest.raises(cellblock.NotFound, match=session.id):
        session.refresh()
    with pytest.raises(cellblock.NotFound, match=session.id):
        session.files.exists("a")


def test_one_call_in_a_named_workspace(client):
    workspace = client.workspace("python-client").create()
    workspace.files.write("in.txt", "21")
    code = "print(2 * int(open('in.txt').read()), file=open('out.txt', 'w'), flush=True)"
    execution = client.execute(code, workspace=workspace.name).check()
    assert (execution.files, workspace.files.read_text("out.txt")) == (["out.txt"], "42\n")
    with pytest.raises(cellblock.NotFound):
        client.session(execution.session_id)
    assert workspace.name in [other.name for other in client.workspaces()]
    wait_for(lambda: not workspace.info().in_use)
    workspace.delete()
    with pytest.raises(cellblock.NotFound):
        workspace.info()


def test_one_call_takes_files_and_gives_back_those_that_it_wrote(client, tmp_path):
    (tmp_path / "local").write_bytes(b"\xff")
    files = {"in/text": "é", "bytes": b"\0", "local": tmp_path / "local"}
    code = (
        f"data = b''.join(open(name, 'rb').read() for name in {list(files)})\n"
        "for name in [b'in/out', b'caf\\xe9']: open(name, 'wb').write(data)"
    )
    run = client.execute(code, files=files, download_to=tmp_path / "out").check()
    found = {path.name: path.read_bytes() for path in tmp_path.glob("out/**/*") if path.is_file()}
    assert found == dict.fromkeys(["out", os.fsdecode(b"caf\xe9")], "é".encode() + b"\0\xff")
    with pytest.raises(cellblock.NotFound):
        client.session(run.session_id)

    with client.session(client.execute("open('kept', 'w').write('a')").session_id) as stopped:
        assert stopped.files.read("kept") == b"a"


def test_models_have_every_field_that_the_gateway_sends(gateway, session):
    path = f"/v1/sessions/{session.id}"
    execution, command = session.execute("1"), session.commands.run("true")
    for model, route in [
        (session.info, path),
        (execution, f"{path}/executions/{execution.id}"),
        (command, f"{path}/commands/{command.id}"),
        (session.notebook.cell(execution.cell_id), f"{path}/cells/{execution.cell_id}"),
        (session.files.stat(""), f"{path}/files/?stat=true"),
    ]:
        assert gateway.get(route).expect(200).json.keys() <= {f.name for f in fields(model)}


def test_failed_code_is_a_result_until_it_is_checked(session):
    execution = session.execute("print('before'); 1 / 0")
    assert (execution.ok, execution.finished, execution.stdout) == (False, True, "before\n")
    with pytest.raises(cellblock.ExecutionFailed) as caught:
        execution.check()
    assert str(caught.value) == "error: ZeroDivisionError: division by zero"
    assert pickle.loads(pickle.dumps(caught.value)).execution == execution


def test_options_of_an_execution(session):
    assert session.execute("print(input() * 2)", inputs=["ab"]).stdout.endswith("abab\n")
    assert session.execute("while True: pass", timeout_s=0.2).status == "timeout"
    table = session.execute("FROM range(30) t(n)", kernel="sql", table_rows=2).check().table
    assert table == cellblock.Table([cellblock.Column("n", "BIGINT")], [[0], [1]], 30)
    first, again = (session.execute("object()", idempotency_key="once") for _ in range(2))
    assert first.id == again.id


def test_images_inline_and_by_reference(session):
    image = random.Random(1).randbytes(3000)
    bundle = {"image/png": base64.b64encode(image).decode(), "image/svg+xml": "<svg/>"}
    job = session.start(f"display({bundle}, raw=True)", inline_bytes=1000)
    assert (job.wait().images(), job.wait().images("image/svg+xml")) == ([], [b"<svg/>"])
    assert job.output(0, "image/png") == image
    assert session.job(job.id).wait().images() == [image]


def test_an_integer_too_long_for_int_does_not_cost_the_answer(session):
    code = (
        "import sys; sys.set_int_max_str_digits(0)\n"
        "display({'application/json': [10**30, 10**5000]}, raw=True)"
    )
    assert session.execute(code).outputs[0]["data"]["application/json"] == [10**30, 10**5000]


def test_a_job_is_followed_left_and_picked_up_again(client, session):
    job = session.start(
        "import os, time; print('one', flush=True)\n"
        "while not os.path.exists('go'): time.sleep(0.01)\n"
        "print('two')"
    )
    seen = ""
    for event in job.events():
        if (seen := seen + event.text) == "one\n":
            break
    assert not job.wait(0).finished
    assert job.wait(0.05).stdout == "one\n"

    session.files.write("go", "")
    *rest, done = client.session(session.id).job(job.id).events(after=event.id)
    assert "".join(event.text for event in rest) == "two\n"
    assert (done.name, done.text, done.data["stdout"]) == ("done", "", "one\ntwo\n")


@pytest.mark.parametrize("way", ["cancel", "interrupt"])
def test_stopping_a_job(session, way):
    job = session.start("import time; print('on', flush=True)\nwhile True: time.sleep(0.01)")
    next(job.events())
    job.cancel() if way == "cancel" else session.interrupt()
    assert job.wait().status == "interrupted"


def test_introspection(client, session):
    session.execute("primes_below_six = [2, 3, 5]").check()
    variable = session.variables()["primes_below_six"]
    assert (variable.type, variable.shape, variable.preview) == ("list", [3], "[2, 3, 5]")
    assert session.complete("primes_bel + 1", 10).matches == ["primes_below_six"]
    assert "number of items" in session.inspect("len").text
    assert "py" in client.kernels()[0].aliases


def test_editing_and_running_a_notebook(session):
    notebook = session.notebook
    file = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell("n = 2", id="a")])
    assert [cell.id for cell in notebook.replace(file)] == ["a"]
    notebook.add("print(n * 3)", id="c")
    notebook.add("n / 0", id="b", after="a")
    title = notebook.add("# Title", cell_type="markdown", index=0)
    assert [run.status for run in notebook.run()] == ["ok", "error", "aborted"]
    assert [run.status for run in notebook.run(first="b", stop_on_error=False)] == ["error", "ok"]

    assert notebook.update("b", "n += 5").index == 2
    assert [run.cell_id for run in notebook.run(last="b")] == ["a", "b"]
    assert notebook.run_cell("c").stdout == "21\n"
    query = notebook.add("SELECT 6 * 7", kernel="sql", metadata={"tags": ["q"]})
    assert query.metadata == {"tags": ["q"], "cellblock": {"kernel": "sql"}}
    assert notebook.run([query.id])[0].table.rows == [[42]]
    notebook.update(query.id, index=0)
    notebook.delete(title.id)

    exported = notebook.export()
    nbformat.validate(json.loads(exported))
    assert [cell.id for cell in notebook.replace(exported)] == [query.id, "a", "b", "c"]
    assert notebook.cell("c").outputs[0]["text"] == "21\n"
    with pytest.raises(cellblock.InvalidRequest, match="HTML"):
        notebook.replace(b"<!DOCTYPE html><html></html>")


def test_a_listing_goes_through_every_page(session):
    cells = [nbformat.v4.new_raw_cell(str(n)) for n in range(250)]
    session.notebook.replace(nbformat.v4.new_notebook(cells=cells))
    assert [cell.source for cell in session.notebook.cells()] == [str(n) for n in range(250)]


def test_file_names_arrive_as_they_are(session):
    for name in NAMES:
        assert session.files.write(f"names/{name}", name).path == f"names/{name}"
        assert session.files.read_text(f"/home/user/names/{name}") == name
    session.execute(f"assert all(open('names/' + n).read() == n for n in {NAMES})").check()
    listed = [entry.name for entry in session.files.list("names")]
    assert listed == sorted(name.split("/")[0] for name in NAMES)


def test_upload_move_download_and_delete(session, tmp_path):
    files, data = session.files, random.Random(2).randbytes(3_000_001)
    (tmp_path / "big.bin").write_bytes(data)
    assert files.upload(tmp_path / "big.bin").size == len(data)
    files.write("trip/pieces", iter([b"a", b"", b"bc"]))
    assert files.read("trip/pieces") == b"abc"
    with pytest.raises(cellblock.Conflict):
        files.move("big.bin", "trip/pieces")
    files.move("big.bin", "trip/pieces", overwrite=True)
    assert files.download("trip/pieces", tmp_path).read_bytes() == data

    with pytest.raises(cellblock.NotFound):
        files.download("big.bin", tmp_path)
    assert (tmp_path / "big.bin").read_bytes() == data
    assert sorted(os.listdir(tmp_path)) == ["big.bin", "pieces"]

    with pytest.raises(cellblock.Conflict):
        files.delete("trip")
    files.delete("trip", recursive=True)
    assert not files.exists("trip")


def test_files_and_directories_are_not_mistaken_for_each_other(session):
    files = session.files
    assert files.mkdir("kinds").type == "directory"
    files.write("kinds/a.json", '{"files": [], "next": null}')
    session.commands.run("ln -s a.json file && ln -s . dir && ln -s no broken", cwd="kinds").check()
    assert (files.stat("kinds/file").type, files.stat("kinds/file").size) == ("file", 27)
    assert files.stat("kinds/file", follow_links=False).type == "symlink"
    assert len(files.list("kinds/dir")) == 4
    assert files.exists("kinds/broken")
    with pytest.raises(IsADirectoryError):
        files.read("kinds")
    with pytest.raises(NotADirectoryError):
        files.list("kinds/a.json")


def test_editing_and_searching(client, session):
    files = session.files
    files.write("code/a.py", "one = 1\ntwo = one\n")
    with pytest.raises(cellblock.Conflict):
        files.edit("code/a.py", "one", "first")
    assert files.edit("~/code/a.py", "one", "first", all=True).replacements == 2
    found = files.search("^TWO", "code", glob="*.py", ignore_case=True)
    assert found == cellblock.SearchResult([cellblock.Match("code/a.py", 2, "two = first")], False)
    with pytest.raises(cellblock.Error, match="needs a session"):
        client.workspace("w").files.search("a")


def test_a_shared_file_needs_no_token(gateway, session):
    session.files.write("for you.txt", "tea")
    link = session.files.share("for you.txt", expires_s=60)
    target = link.url.removeprefix(gateway.url)
    assert gateway.get(target, headers={"Authorization": None}).expect(200).body == b"tea"
    assert "grant" not in repr(link)


def test_a_source_that_fails_leaves_the_old_file(either_session):
    session = either_session

    def pieces():
        yield b"new"
        raise PermissionError("the source")

    session.files.write("kept", "old")
    with pytest.raises(PermissionError, match="the source"):
        session.files.write("kept", pieces())
    assert session.files.read("kept") == b"old"


def test_an_upload_that_is_refused_halfway_names_the_cause(gateway, connect, tmp_path):
    client = connect(gateway.url, gateway.token)
    with open(tmp_path / "sparse", "wb") as file:
        file.truncate(200 * 2**20)
    with client.create_session(limits={"disk_mb": 8}) as small:
        with pytest.raises(cellblock.DiskFull, match="disk_mb"):
            small.files.upload(tmp_path / "sparse")
        with pytest.raises(cellblock.DiskFull, match="disk_mb"):
            small.files.write("endless", (bytes(2**20) for _ in range(200)))
        assert not small.files.exists("sparse")


@pytest.mark.parametrize("path", ["../a", "a/../../b", "/etc/passwd", "/home/username"])
def test_a_path_outside_the_workspace_is_refused(session, path):
    with pytest.raises(ValueError, match="must lie in the workspace"):
        session.files.write(path, "")


def test_an_id_cannot_name_another_route(client, session):
    with pytest.raises(cellblock.NotFound):
        client.session(f"{session.id}/cells")
    with pytest.raises(ValueError, match="cannot be a name or an id"):
        session.notebook.delete("")


def test_commands_that_run_to_their_end(session):
    assert session.commands.run(["echo", "$HOME; *"]).check().stdout == "$HOME; *\n"
    failed = session.commands.run("cat; echo $WHY >&2; exit 3", stdin="in", env={"WHY": "no"})
    assert (failed.stdout, failed.ok) == ("in", False)
    with pytest.raises(cellblock.CommandFailed, match=r"^exited: exit code 3\nno$"):
        failed.check()
    assert session.commands.run("sleep 600", timeout_s=0.1).status == "timeout"


def test_commands_in_the_background(session):
    process = session.commands.start(["cat"], open_stdin=True)
    process.write("é")
    first = next(process.events())
    assert (first.name, first.text, process.wait(0).finished) == ("stdout", "é", False)
    process.write(b"!", close=True)
    again = session.commands.process(process.id)
    assert [event.text for event in again.events(after=first.id)] == ["!", ""]
    assert again.wait().check().stdout == "é!"

    shell = session.commands.start("read; stty size; sleep 600", terminal=(10, 20))
    shell.resize(30, 40)
    shell.write("\n")
    wait_for(lambda: "30 40" in shell.wait(0).stdout)
    shell.signal("SIGKILL")
    assert shell.wait().signal == "SIGKILL"
    shell.delete()
    assert session.commands.list()[-1].id == process.id


def test_a_preview_is_reached_by_its_link_until_that_is_revoked(gateway, client):
    session = client.create_session()
    port = int(session.execute(SERVER).check().text)
    assert port in session.ports()
    preview = session.preview(port, path="/shown", expires_s=60)
    session.files.write("shown", "hello")
    link = urlsplit(preview.url)
    assert link.query not in repr(preview)

    def visit():
        with closing(gateway.connection()) as connection:
            connection.request("GET", f"{link.path}?{link.query}", headers={"Host": link.netloc})
            response = connection.getresponse()
            return response.status, response.read()

    assert visit() == (200, b"hello")
    session.revoke_previews()
    assert visit()[0] in (401, 403)
    session.delete()


def test_a_secret_is_kept_by_no_object_of_the_client(client):
    secrets = {"KEY": {"value": "the-real-value", "hosts": ["api.example.org"]}}
    code = "import os; os.environ['KEY']"
    with client.create_session(secrets=secrets) as session:
        assert session.info.secrets == {"KEY": {"hosts": ["api.example.org"]}}
        assert "placeholder" in session.execute(code).text
        assert "the-real-value" not in repr(
            [session.info, vars(session._inner), vars(client._inner)]
        )
    with pytest.raises(cellblock.InvalidRequest) as refusal:
        client.execute(code, secrets={"KEY": secrets["KEY"] | {"hosts": 1}})
    assert "the-real-value" not in repr(refusal.value)


def test_checkpoints_and_pauses(session):
    session.execute("n = 7")
    assert session.checkpoint("seven").not_carried == []
    assert session.execute("n = 8; 1 / 0", restore_on_failure=True).restored
    session.execute("n += 2")
    session.roll_back("seven")
    assert session.execute("print(n)").stdout == "7\n"
    assert [each.name for each in session.checkpoints()] == ["seven"]
    session.delete_checkpoint("seven")
    assert session.checkpoints() == []

    session.pause()
    assert session.info.state == "paused"
    session.resume()
    assert session.info.state == "idle"
