"""The programs in examples/ and in the docs, run as a user would run them."""

import json
import re
import shutil
import sys
import sysconfig

import nbformat
import pytest

from support import KERNEL_ENV, ROOT
from support.host import require
from support.jupyter_server import WITH_CLIENT_PACKAGE
from support.languages import languages_path, require_kernel

EXAMPLES = ROOT / "examples"
READ_PARQUET = """
import json, sys, pyarrow.parquet
print(json.dumps(pyarrow.parquet.read_table(sys.argv[1]).to_pydict()))
"""


@pytest.fixture
def run(scratch):
    """Runs Python with no packages but ours, and returns the lines that it printed."""

    def run_on(gateway, *argv, python=(sys.executable, "-S")):
        env = {"CELLBLOCK_URL": gateway.url, "CELLBLOCK_TOKEN": gateway.token} | WITH_CLIENT_PACKAGE
        return scratch.run(*python, *argv, env=env, timeout=170).stdout.splitlines()

    return run_on


def test_analysis(gateway, scratch, run):
    out = scratch.home / "out"
    lines = run(gateway, EXAMPLES / "analysis.py", EXAMPLES / "orders.csv", out)
    assert lines == ["10 orders", "South    295.00", "North    214.00", "West     137.00"]
    assert (out / "revenue.png").read_bytes().startswith(b"\x89PNG\r\n")

    reader = scratch.run(KERNEL_ENV / "bin/python", "-c", READ_PARQUET, out / "revenue.parquet")
    assert json.loads(reader.stdout) == {
        "region": ["North"] * 3 + ["South"] * 3 + ["West"] * 3,
        "month": ["2026-01", "2026-02", "2026-03"] * 3,
        "revenue": [87, 100, 27, 50, 110, 135, 90, 22, 25],
    }
    notebook = nbformat.read(out / "analysis.ipynb", 4)
    nbformat.validate(notebook)
    assert "image/png" in notebook.cells[2].outputs[0].data


def test_hypotheses(gateway, run):
    assert run(gateway, EXAMPLES / "hypotheses.py", EXAMPLES / "orders.csv") == [
        "If the largest order is a mistake: South leads, of 621 in all",
        "If March is incomplete: South leads, of 569 in all",
        "If tea should cost double: South leads, of 1062 in all",
        "As loaded: South leads, of 756 in all",
    ]


def test_three_fixes(scratch, serve, run):
    project = shutil.copytree(EXAMPLES / "median", scratch.path / "median")
    lines = run(serve("--mount", f"{project}:/project:cow"), EXAMPLES / "three_fixes.py")
    assert lines[:4] == [
        "as it is: FAILED (failures=2)",
        "sort the values: FAILED (failures=1)",
        "sort in place, and average: FAILED (failures=1)",
        "sort a copy, and average: OK",
    ]
    assert "+    values = sorted(values)" in lines
    assert [line for line in lines if "applied" in line] == ["applied: modified /project/stats.py"]
    scratch.run(sys.executable, "-m", "unittest", cwd=project)


def test_agent_loop(gateway, run):
    lines = run(gateway, EXAMPLES / "agent_loop.py")
    assert lines[:3] == [
        "attempt 1: FAILED (failures=2)",
        "attempt 2: FAILED (failures=1)",
        "attempt 3: OK",
    ]
    assert lines[-1] == "5.5"


def test_streaming_job(gateway, run):
    *lines, result = run(gateway, EXAMPLES / "streaming_job.py")
    lines.remove("-- gone, while the cell runs on --")
    counts = [1229, 2262, 3245, 4203, 5133, 6057, 6935, 7837, 8713, 9592]
    assert lines == [f"{count} primes below {n}0000" for n, count in enumerate(counts, 1)]
    assert result == "result: 9592"


def test_three_languages(scratch, serve, run):
    require_kernel("ir")
    require_kernel("deno")
    gateway = serve(env={"JUPYTER_PATH": languages_path(scratch.home / "jupyter")})
    assert run(gateway, EXAMPLES / "three_languages.py", "out.ipynb") == [
        "[python3] 5 measurements",
        "[ir] height = 2.0 + 3.0 * week",
        "[deno] week 10: 32.0 cm",
    ]
    notebook = nbformat.read(scratch.home / "out.ipynb", 4)
    nbformat.validate(notebook)
    assert notebook.cells[-1].outputs[0].text == "week 10: 32.0 cm\n"


@pytest.mark.parametrize("page", ["README.md", "docs/python-client.md"])
def test_a_pages_python_prints_what_its_comments_say(gateway, run, page):
    code = "\n".join(re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL))
    promised = re.findall(r"print\(.*\)  # (.*)", code)
    assert promised
    options = {}
    if page != "README.md":  # the extras: pandas from the kernel's environment, and httpx from ours
        code = f"import sys; sys.path.append({sysconfig.get_path('purelib')!r})\n{code}"
        options["python"] = [KERNEL_ENV / "bin/python"]
    assert " ".join(run(gateway, "-c", code, **options)) == " ".join(promised)


def v1_blocks(page):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    return [block for block in blocks if re.search(r"^v1 ", block, re.MULTILINE)]


@pytest.mark.parametrize(
    "page", ["api", "commands", "files", "languages", "notebooks", "previews", "sleep"]
)
def test_a_pages_requests_succeed_and_print_what_its_comments_say(scratch, serve, page):
    require(shutil.which("curl") and shutil.which("jq"), "curl and jq")
    env = {}
    if page == "languages":
        require_kernel("ir")
        env["JUPYTER_PATH"] = languages_path(scratch.home / "jupyter")
    gateway = serve(env=env)
    (scratch.home / "examples").symlink_to(EXAMPLES)

    own = v1_blocks(f"docs/{page}.md")
    assert own
    code = "".join(own if page == "api" else v1_blocks("docs/api.md")[:1] + own)
    code = code.replace("http://127.0.0.1:9888", gateway.url).replace("curl ", "curl --fail ")
    code = code.replace("$(cat ~/.local/state/cellblock/token)", gateway.token)
    printed = scratch.run("bash", "-e", "-o", "pipefail", "-c", code).stdout.splitlines()

    promised = re.findall(r"jq .* # (.*)", code)
    assert printed[: len(promised)] == promised
