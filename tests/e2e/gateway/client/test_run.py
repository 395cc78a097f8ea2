"""`cellblock run`: what it saves, what it shares, and how it ends."""

import json
import os
import signal

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_output

from support.cli import WAIT, printed, tagged
from support.limits import on_altered_host

ATTEMPT = """
import errno, os
def attempt(action, *arguments):
    try:
        action(*arguments)
        print("done")
    except OSError as error:
        print(errno.errorcode[error.errno])
"""


def stale(source, *tags):
    old = new_output("stream", name="stdout", text="old\n")
    return new_code_cell(source, outputs=[old], execution_count=9, metadata={"tags": list(tags)})


@pytest.mark.parametrize("user", ["root", "ordinary"])
def test_a_notebook_works_in_its_folder_but_cannot_touch_itself(cli):
    name = "sub: é/a b#%.ipynb"
    file = cli.notebook(
        new_markdown_cell("# Title"),
        "print(open('data/a.csv').read()); open('data/b.csv', 'w').write('new');",
        ATTEMPT,
        "attempt(open, 'a b#%.ipynb', 'w'); attempt(os.remove, 'a b#%.ipynb')",
        "attempt(open, '.git/config', 'w'); attempt(open, '../outside')",
        name=name,
    )
    for other in ("sub: é/data/a.csv", "sub: é/.git/config", "outside"):
        cli.scratch.write(cli.folder / other, "1,2")
    before = file.read_bytes()

    process = cli("run", name)

    saved = cli.saved("sub: é/a b#%.out.ipynb")
    assert printed(saved) == ["1,2\n", "", "EROFS\nEBUSY\n", "EROFS\nENOENT\n"]
    assert [cell.get("execution_count") for cell in saved.cells] == [None, 1, 2, 3, 4]
    assert saved.metadata.language_info.name == "python"
    assert (file.parent / "data/b.csv").read_text() == "new"
    assert (file.parent / "data/b.csv").stat().st_uid == cli.scratch.uid
    assert file.read_bytes() == before
    assert (process.stdout, process.log) == ("", "")
    assert len(list(file.parent.iterdir())) == 4


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--files", "ro"], "done\nEROFS\nENOENT\n"),
        (["--files", "none"], "ENOENT\ndone\nENOENT\n"),
        (["--mount", ".:/project:ro"], "done\nEROFS\ndone\n"),
    ],
)
def test_the_folder_can_be_shared_otherwise(cli, flags, expected):
    probes = "attempt(open, 'a'); attempt(open, 'b', 'w'); attempt(open, '../above')"
    cli.notebook(ATTEMPT + probes, name="sub/n.ipynb")
    (cli.folder / "sub/a").touch()
    (cli.folder / "above").touch()

    cli("run", "sub/n.ipynb", "-o", "new/", *flags)

    assert printed(cli.saved("new/n.out.ipynb")) == [expected]
    assert not (cli.folder / "sub/b").exists()


DESTROY = """
import os, shutil
open("data/a.csv", "r+").write("X")
shutil.rmtree("vendored")
os.remove("link")
os.remove("it's mine"); os.symlink("../outside", "it's mine")
os.rename("one", "swap"); os.rename("two", "one"); os.rename("swap", "two")
open("result", "w").write("new")
"""


@pytest.mark.parametrize("user", [pytest.param("root", marks=pytest.mark.long), "ordinary"])
def test_what_a_notebook_replaces_or_deletes_can_be_had_back(cli):
    names = ["data/a.csv", "vendored/.git/HEAD", "it's mine", "one/n", "two/n", "untouched"]
    before = {name: name.encode() for name in names}
    for name in [*names, "../outside"]:
        os.utime(cli.scratch.write(cli.folder / name, name), (1, 1))
    (cli.folder / "link").symlink_to("untouched")
    cli.notebook(DESTROY)
    cli.scratch.write(cli.folder / "n.out.ipynb", "an earlier result")

    notice, command = cli("run", "n.ipynb").log.splitlines()

    assert "replaced or deleted 6 files" in notice
    assert (cli.folder / "result").read_text() == "new" and not (cli.folder / "vendored").exists()
    [state] = cli.private_state
    assert not (state / "replaced/untouched").exists()
    cli.scratch.run("sh", "-c", command)
    assert {name: (cli.folder / name).read_bytes() for name in names} == before
    assert os.readlink(cli.folder / "link") == "untouched"
    assert (cli.scratch.home / "outside").read_text() == "../outside"
    assert cli.saved().cells[0].execution_count == 1


@pytest.mark.parametrize("user", [pytest.param("root", marks=pytest.mark.long), "ordinary"])
def test_a_large_folder_is_copied_only_where_it_is_changed(cli):
    for number in range(2100):
        cli.scratch.write(cli.folder / f"many/{number}", "")
    names = ["written", "emptied", "deleted", "moved", "replaced", "opened", "read"]
    before = {name: name.encode() * 5000 for name in names}
    for name, data in before.items():
        cli.scratch.write(cli.folder / name, data)
    cli.notebook(
        "import os; open('written', 'r+').write('X'); open('emptied', 'w'); os.remove('deleted')\n"
        "os.rename('moved', 'replaced'); open('replaced', 'a').write('X')\n"
        "open('opened', 'r+').close(); assert os.stat('read').st_nlink == 1; open('read').read()"
    )

    notice, command = cli("run", "n.ipynb").log.splitlines()

    assert "replaced or deleted 5 files" in notice
    assert (cli.folder / "emptied").read_bytes() == b""
    cli.scratch.run("sh", "-c", command)
    assert {name: (cli.folder / name).read_bytes() for name in names} == before


@pytest.mark.long
@pytest.mark.parametrize("user", ["root"])
def test_a_folder_that_is_too_large_to_copy_loses_nothing(cli):
    state = cli.scratch.home / ".local/state/cellblock"
    state.mkdir(parents=True)
    on_altered_host(cli.scratch, f"mount -t tmpfs -o size=16m,mode=700 disk {state}")
    config = cli.scratch.write("config.json", json.dumps({"disk_reserve_mb": 1}))
    data = os.urandom((17 << 20) + 1)
    for name in ("deleted", "moved", "written"):
        cli.scratch.write(cli.folder / name, data)
    cli.notebook("import os; os.remove('deleted'); os.rename('moved', 'b')", "open('written', 'w')")

    log = cli("run", "n.ipynb", "--config", config, status=125).log

    assert "stopped before it could write to written" in log.replace("'", "")
    [rescue] = cli.folder.glob("cellblock-replaced-*")
    assert f"2 of the files that the code replaced or deleted are in {rescue}" in log
    for path in (rescue / "deleted", rescue / "moved", cli.folder / "written"):
        assert path.read_bytes() == data


@pytest.mark.long
def test_a_notebook_can_run_on_a_copy_of_its_folder(cli):
    cli.scratch.write(cli.folder / "a", "mine\n")
    cli.notebook("open('a', 'a').write('more\\n')")

    log = cli("run", "n.ipynb", "--mount", ".:/project:cow").log

    assert (cli.folder / "a").read_text() == "mine\n" and cli.saved().cells[0].execution_count == 1
    assert "1 change in /project was not applied" in log
    cli.scratch.run("sh", "-c", log.splitlines()[-1])
    assert (cli.folder / "a").read_text() == "mine\nmore\n"


@pytest.mark.long
def test_a_killed_run_keeps_what_it_deleted_unless_told_not_to(cli):
    cli.notebook("import os; os.remove('a')", WAIT)
    cli.scratch.write(cli.folder / "a", "mine")
    process = cli.spawn_until_waiting("run", "n.ipynb")
    os.killpg(process.pid, signal.SIGKILL)
    process.finish(-signal.SIGKILL)
    [state] = cli.private_state
    assert (state / "replaced/a").read_text() == "mine"

    code = "import os; os.remove('begun')"
    assert cli("exec", "--files", "rw", "--no-backup", "-c", code).log == ""
    assert cli.private_state == [state]


def test_a_home_directory_is_never_shared(cli):
    file = cli.notebook(ATTEMPT + "attempt(open, 'private')", name="../n.ipynb")
    (cli.scratch.home / "private").touch()

    assert "will not see the files beside it" in cli("run", file).log
    assert printed(cli.saved("../n.out.ipynb")) == ["ENOENT\n"]
    assert "home directory" in cli("run", file, "--files", "rw", status=125).log


def test_a_folder_like_tmp_is_shared_only_on_request(cli):
    cli.notebook(ATTEMPT + "attempt(open, 'n.ipynb')")
    cli.folder.chmod(0o1777)

    process = cli("run", "n.ipynb", "--show-output")
    assert process.stdout == "ENOENT\n" and "--files rw shares it anyway" in process.log
    assert cli("run", "n.ipynb", "--show-output", "--files", "rw").stdout == "done\n"


def test_a_linked_notebook_works_beside_its_link(cli):
    target = cli.notebook("open('written', 'w').close()", name="store/object")
    (cli.folder / "n.ipynb").symlink_to(target)

    cli("run", "n.ipynb")

    assert (cli.folder / "written").exists() and cli.saved().cells[0].execution_count == 1


def test_a_notebook_cannot_redirect_its_saves(cli):
    elsewhere = cli.scratch.write("elsewhere/n.ipynb", "precious")
    cli.notebook(f"import os; os.rename('out', 'moved'); os.symlink('{elsewhere.parent}', 'out')")

    cli("run", "n.ipynb", "-o", "out/n.ipynb")
    assert cli.saved("moved/n.ipynb").cells[0].execution_count == 1

    (cli.folder / "n.out.ipynb").symlink_to(elsewhere)
    assert "n.out.ipynb is a symbolic link" in cli("run", "n.ipynb", status=125).log
    assert elsewhere.read_text() == "precious"


def test_a_failure_ends_the_run_unless_it_is_expected(remote):
    file = remote.notebook(
        tagged("{}['expected']", "raises-exception"),
        stale("print('skipped')", "skip-execution"),
        "print('before'); 1 / 0",
        stale("print('after')"),
    )
    failing = nbformat.read(file, 4).cells[2].id

    log = remote("run", file, status=1).log

    assert f"cell 3 of 4 (id {failing}) failed: ZeroDivisionError: division by zero" in log
    assert "KeyError" not in log and "\033" not in log
    saved = remote.saved()
    assert printed(saved) == ["", "old\n", "before\n", ""]
    assert [cell.execution_count for cell in saved.cells] == [1, 9, 2, None]
    assert [saved.cells[i].outputs[-1].ename for i in (0, 2)] == ["KeyError", "ZeroDivisionError"]

    shown = remote("run", file, "--keep-going", "--show-output", status=1).stdout
    assert (shown, printed(remote.saved())[3]) == ("before\nafter\n", "after\n")


@pytest.mark.parametrize(
    ("code", "flags", "status", "reason"),
    [
        ("while True: pass", ["--timeout", "2"], 124, "raise it with --timeout"),
        ("import os; os._exit(7)", [], 123, "KernelDied"),
    ],
)
def test_no_tag_excuses_a_time_out_or_a_crash(remote, code, flags, status, reason):
    remote.notebook(tagged(code, "raises-exception"), "print('after')")

    assert reason in remote("run", "n.ipynb", "--keep-going", *flags, status=status).log
    assert remote.saved().cells[1].execution_count is None


def test_each_cell_is_saved_whole_and_ctrl_c_saves_the_rest(cli):
    cli.notebook("print('first')", WAIT, "print('never')")
    process = cli.spawn_until_waiting("run", "n.ipynb")

    with (cli.folder / "n.out.ipynb").open() as earlier:
        os.killpg(process.pid, signal.SIGINT)
        process.finish(-signal.SIGINT)
        assert printed(nbformat.read(earlier, 4)) == ["first\n", "", ""]

    assert printed(cli.saved()) == ["first\n", "waiting\n", ""]
    assert cli.saved().cells[1].outputs[-1].ename == "KeyboardInterrupt"


def test_a_second_signal_leaves_a_cell_that_ignores_the_first(cli):
    deaf = "import signal; signal.signal(signal.SIGINT, lambda *_: open('heard', 'w').close())"
    cli.notebook(deaf + WAIT)
    process = cli.spawn_until_waiting("run", "n.ipynb", "--show-output")
    process.wait_until(lambda: process.stdout == "waiting\n", "the output")

    process.popen.terminate()
    process.wait_until((cli.folder / "heard").exists, "the interrupt")
    process.stop(signal.SIGTERM, -signal.SIGTERM)

    assert printed(cli.saved()) == ["waiting\n"]


@pytest.mark.parametrize("user", ["root", "ordinary"])
def test_sigkill_leaves_no_process_and_no_state(cli):
    cli.notebook("print('first')", WAIT)
    process = cli.spawn_until_waiting("run", "n.ipynb")
    assert len(cli.private_state) == 1 and len(process.family()) > 3

    os.killpg(process.pid, signal.SIGKILL)
    process.finish(-signal.SIGKILL)

    assert cli.private_state == []
    assert printed(cli.saved()) == ["first\n", ""]


def test_a_notebook_is_replaced_only_by_a_run_that_succeeds(cli):
    file = cli.notebook(stale("print('new')"), stale("assert input() == 'yes'"))
    file.chmod(0o640)
    before = file.read_bytes()

    assert "left as it was" in cli("run", file, "-o", "./n.ipynb", "--input", "no", status=1).log
    assert file.read_bytes() == before

    cli("run", file, "-o", "./n.ipynb", "--input", "yes")
    assert printed(cli.saved("n.ipynb"))[0] == "new\n"
    assert file.stat().st_mode & 0o777 == 0o640


def test_a_notebook_can_pass_through_pipes(remote):
    with remote.notebook("print(1)", "print(2)").open() as stdin:
        process = remote("run", "-", "--show-output", stdin=stdin)

    assert printed(nbformat.reads(process.stdout, 4)) == ["1\n", "2\n"]
    assert process.log == "1\n2\n"
    assert "No space left" in remote("run", "n.ipynb", "-o", "/dev/full", status=125).log


def test_progress_shows_on_a_terminal(remote):
    remote.notebook("\nfirst = 1\nhidden = 2", new_markdown_cell("text"), "# \033]0;title\a")

    shown = remote.on_terminal("run", "n.ipynb")

    assert "] 0/2" in shown and "first = 1" in shown and "] 1/2" in shown
    assert "hidden" not in shown and "\033]" not in shown
    assert "ran 2 cells" in shown and shown.endswith("saved n.out.ipynb\r\n")


def test_the_kernel_is_chosen_by_name_and_then_by_language(remote):
    remote.notebook("print(1)", kernel="conda-env-theirs-py")
    assert "so python3 runs it" in remote("run", "n.ipynb").log
    assert remote.saved().metadata.kernelspec.name == "conda-env-theirs-py"

    remote.notebook("SELECT 6 * 7 AS answer", kernel="julia-1.9", language="julia")
    assert (
        'no kernel "julia-1.9"; --kernel takes: python3' in remote("run", "n.ipynb", status=125).log
    )

    remote("run", "n.ipynb", "--kernel", "sql")
    assert "42" in remote.saved().cells[0].outputs[0].data["text/plain"]
    assert remote.saved().metadata.kernelspec.name == "sql"


SOURCE = "for word in ('é', 'b'):\n    print(word)"
CELL = {"cell_type": "code", "metadata": {}, "outputs": [], "execution_count": None}
OLD_OUTPUT = {
    "output_type": "display_data",
    "metadata": {},
    "data": {"application/json": [float("nan")]},
}


def version4(minor=4, **fields):
    cells = [CELL | {"source": SOURCE} | fields]
    return {"nbformat": 4, "nbformat_minor": minor, "metadata": {"big": 10**30}, "cells": cells}


def from_windows():
    notebook = version4(source=SOURCE.replace("\n", "\r\n").splitlines(keepends=True))
    return "\ufeff" + json.dumps(notebook, indent=1, ensure_ascii=False).replace("\n", "\r\n")


def version3():
    cell = {"cell_type": "code", "input": SOURCE, "language": "python", "outputs": []}
    sheets = [{"cells": [cell], "metadata": {}}]
    return json.dumps(
        {"nbformat": 3, "nbformat_minor": 0, "metadata": {"big": 10**30}, "worksheets": sheets}
    )


@pytest.mark.parametrize(
    "text",
    [from_windows(), version3(), json.dumps(version4(0, outputs=[OLD_OUTPUT]))],
    ids=["BOM and CRLF", "nbformat 3", "4.0 with NaN"],
)
def test_notebooks_run_as_people_save_them(remote, text):
    remote.scratch.write(remote.folder / "n.ipynb", text)

    remote("run", "n.ipynb")

    saved = remote.saved()
    assert printed(saved) == ["é\nb\n"] and len(saved.cells[0].outputs) == 1
    assert (saved.metadata.big, saved.metadata.kernelspec.name) == (10**30, "python3")


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (json.dumps(version4()).encode("utf-16"), "UTF-16"),
        (json.dumps(version4(), indent=1)[:-20], "line"),
        (json.dumps(version4(source=5)), "source"),
    ],
    ids=["empty", "UTF-16", "cut short", "wrong type"],
)
def test_a_broken_notebook_is_named_and_costs_nothing(cli, data, cause):
    cli.scratch.write(cli.folder / "n.ipynb", data)
    earlier = cli.scratch.write(cli.folder / "n.out.ipynb", "an earlier result")

    log = cli("run", "n.ipynb", status=125).log

    assert log.startswith("cellblock: n.ipynb: ") and cause in log
    assert earlier.read_text() == "an earlier result"
