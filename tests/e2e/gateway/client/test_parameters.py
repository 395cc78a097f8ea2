"""Parameters reach a notebook as the values that were given, never as code."""

import json

import pytest

from support.cli import printed, tagged
from support.languages import languages_path, require_kernel

AWKWARD = "\"; print('x') #'\\\n%who\r!ls $(id) `id` ${HOME} {a}\t\u2028\x85\x1b é😀"


def test_values_keep_their_types(remote):
    given = {
        "whole": ("-3", -3),
        "huge": (str(10**30), 10**30),
        "real": ("0.1", 0.1),
        "flag": ("True", True),
        "nothing": ("null", None),
        "nested": ('{"a": [false, "\\u0000"]}', {"a": [False, "\0"]}),
        "zip_code": ("01234", "01234"),
        "two": ('1,"x":2', '1,"x":2'),
        "empty": ("", ""),
        "année": ("--help", "--help"),
    }
    expected = {name: value for name, (_, value) in given.items()}
    expected |= {"version": "1.10", "from_file": [1], "default": "kept"}
    remote.notebook(
        "import json",
        tagged(" = ".join(expected) + " = 'kept'", "parameters"),
        tagged("default = 'from an earlier run'", "injected-parameters"),
        f"print(json.dumps({{name: globals()[name] for name in {list(expected)}}}))",
    )
    (remote.folder / "p.json").write_text('\ufeff{"from_file": [1], "whole": "overridden"}')
    flags = [word for name, (text, _) in given.items() for word in ("-p", name, text)]

    log = remote(
        "run", *flags, "n.ipynb", "-r", "version", "1.10", "-f", "p.json", "-p", "hole", "1"
    ).log

    saved = remote.saved()
    assert printed(saved)[-1] == json.dumps(expected) + "\n"
    tags = [cell.metadata.get("tags") for cell in saved.cells]
    assert tags == [None, ["parameters"], ["injected-parameters"], None]
    assert log == 'cellblock: the cell tagged "parameters" does not mention hole\n'


@pytest.mark.parametrize(
    ("kernel", "defaults", "code"),
    [
        ("python3", "text = items = 0", "print(text.encode().hex(), items[1])"),
        ("ir", "text <- items <- 0", "cat(paste(charToRaw(text), collapse=''), items[[2]])"),
        (
            "deno",
            "var text = '', items = [];",
            "const hex = (byte) => byte.toString(16).padStart(2, '0');"
            "console.log([...new TextEncoder().encode(text)].map(hex).join(''), items[1])",
        ),
        (
            "bash",
            "text=; items=()",
            """echo $(printf %s "$text" | od -An -v -tx1 | tr -d ' \\n') "${items[1]}" """,
        ),
    ],
    ids=lambda value: value if value.isalnum() else "",
)
def test_text_stays_text_in_every_language(cli, kernel, defaults, code):
    cli.notebook(tagged(defaults, "parameters"), code)
    env = {"JUPYTER_PATH": languages_path(cli.scratch.jupyter_path)}
    values = ["-p", "text", AWKWARD, "-p", "items", '[1, "b c", null]']

    cli("run", "n.ipynb", "-k", require_kernel(kernel), *values, env=env)

    *before, last = printed(cli.saved())
    assert (before, last.strip()) == (["", ""], f"{AWKWARD.encode().hex()} b c")
    assert cli.saved().metadata.kernelspec.name == kernel


@pytest.mark.parametrize(
    ("language", "flags", "cause"),
    [
        ("python", ["-p", "a; b", "1"], 'parameter "a; b": that is not the name of a variable'),
        ("python", ["-f", "p.json"], "p.json: invalid JSON at line 1"),
        ("r", ["-p", "id", "9007199254740993"], "would round 9007199254740993"),
        ("bash", ["-p", "a", "[[1]]"], "only flat lists"),
        ("lua", ["-p", "a", "1"], 'not "lua"'),
    ],
)
def test_what_cannot_be_passed_is_refused(cli, language, flags, cause):
    cli.scratch.kernelspec("other", language=language)
    cli.notebook("1", kernel="other", language=language)
    (cli.folder / "p.json").write_text("a: 1")

    assert cause in cli("run", "n.ipynb", *flags, status=125).log
    assert not (cli.folder / "n.out.ipynb").exists()
