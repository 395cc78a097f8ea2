import pytest

from support.language_checks import Language, check_life
from support.languages import require_kernel

LANGUAGES = {
    "python3": Language(),
    "debian": Language(),
    "xpython": Language(),
    "ir": Language(
        assign="answer_value <- 42",
        show="cat(answer_value, fill = TRUE)",
        html="IRdisplay::display_html('<b>bold</b>')",
        fail="stop('no good')",
        spin="repeat Sys.sleep(0.01)",
        ask="cat(readline('name?'), fill = TRUE)",
    ),
    "deno": Language(
        assign="const answer_value: number = 42",
        show="console.log(`${answer_value}`)",
        html="await Deno.jupyter.display({'text/html': '<b>bold</b>'}, {raw: true})",
        fail="throw new Error('no good')",
        spin="while (true) {}",
        ask="console.log(prompt('name?'))",
        lists_variables=False,
    ),
    "bash": Language(
        assign="answer_value=42",
        show="echo ${answer_value:?}",
        html="echo -n '<b>bold</b>' | displayHTML",
        fail="echo no good; false",
        spin="sleep 1000",
        ask=None,
        prefix="echo $answer_v",
        lists_variables=False,
    ),
}


@pytest.mark.parametrize("kernel", LANGUAGES)
def test_the_life_of_a_kernel(notebook_in, kernel):
    with notebook_in(kernel) as notebook:
        check_life(notebook, LANGUAGES[kernel])


def test_languages_share_a_sessions_files(notebook_in):
    for kernel in ("ir", "deno", "bash"):
        require_kernel(kernel)
    with notebook_in("python3") as notebook:
        notebook.run("open('n.csv', 'w').write('n\\n1\\n')")
        notebook.run("cat('2\\n', file = 'n.csv', append = TRUE)", kernel="R")
        notebook.run(
            "var add = (n) => Deno.writeTextFileSync('n.csv', `${n}\\n`, {append: true})",
            kernel="js",
        )
        notebook.run("add(3 as number)", kernel="typescript")
        notebook.run("echo 4 >> n.csv", kernel="sh")
        assert notebook.run("SELECT sum(n) FROM 'n.csv'", kernel="sql")["table"]["rows"] == [[10]]

        kernels = notebook.gateway.get(notebook.path).json["kernels"]
        assert [kernel["name"] for kernel in kernels] == ["python3", "ir", "deno", "bash"]
        listing = notebook.gateway.get(f"{notebook.path}/files").json["files"]
        assert {file["name"] for file in listing} == {"n.csv"}


def test_a_language_means_its_usual_kernel_whatever_the_session_began_with(notebook_in):
    require_kernel("debian")  # which is found before python3
    with notebook_in("bash") as notebook:
        assert notebook.run("1", kernel="python")["kernel"] == "python3"


def test_a_cell_keeps_its_kernel_in_a_notebook_of_another_language(notebook_in):
    spec = {"name": require_kernel("bash"), "display_name": "Bash", "language": "bash"}
    file = {"metadata": {"kernelspec": spec}, "cells": [{"cell_type": "code", "source": "true"}]}
    with notebook_in("python3") as notebook:
        notebook.run("0")
        notebook.gateway.request("PUT", f"{notebook.path}/notebook", file).expect(200)
        notebook.run("len('python')")
        executions = notebook.post("notebook/run").expect(200).json["executions"]
        ran = [(each["kernel"], each["status"]) for each in executions]
        assert ran == [("bash", "ok"), ("python3", "ok")]


def test_r_draws_plots_and_lists_variables_without_running_the_users_code(notebook_in):
    with notebook_in("ir") as notebook:
        (output,) = notebook.run("plot(1:3)")["outputs"]
        assert "image/png" in output["data"]
        assert notebook.run("system('echo child')")["stdout"] == "child\n"

        notebook.run(
            """frame <- data.frame(a = 1:3, b = 0); words <- c('é', NA); many <- seq_len(1e9)
            spin <- function(...) repeat {}
            odd <- structure(1, class = 'odd'); as.character.odd <- length <- spin
            makeActiveBinding('active', spin, globalenv())"""
        )
        variables = {name: tuple(each.values()) for name, each in notebook.variables().items()}
        assert variables["frame"] == ("data.frame", [3, 2], "columns: a, b")
        assert variables["words"] == ("character", [2], '"é", NA')
        assert variables["many"] == ("integer", [10**9], "1, 2, 3, 4, 5, 6, 7, 8, 9, 10, …")
        assert variables["odd"] == ("odd", [1], "<odd>")
        assert variables["active"] == ("active binding", None, "")


def test_xeus_python_has_tables_and_sql(notebook_in):
    with notebook_in("xpython") as notebook:
        code = "import polars as pl; frame = pl.DataFrame({'a': [1]}); frame"
        assert notebook.run(code)["table"]["rows"] == [[1]]
        assert notebook.run("SELECT a + 1 FROM frame", kernel="sql")["table"]["rows"] == [[2]]


def test_xeus_python_outlives_an_idle_interrupt_that_a_thread_takes(notebook_in):
    with notebook_in("xpython") as notebook:
        notebook.run(
            "import threading, time; kept = 1\n"
            "threading.Thread(target=time.sleep, args=[999], daemon=True).start()"
        )
        notebook.post("interrupt").expect(204)
        assert notebook.variables()["kept"]["preview"] == "1"
        stopped = notebook.execute("time.sleep(999)", timeout_s=0.2)
        assert (stopped["status"], stopped["state_lost"]) == ("timeout", False)
