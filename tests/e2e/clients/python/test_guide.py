"""Follows each chapter of docs/guide.md as a reader would, in a home of its own.

A `text` block is what the block before it prints, with `…` for any part of one line. A block with
no `text` after it must print nothing.
"""

import json
import re
import shlex
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack

import pytest

from support import ROOT, require
from support.host import BUILD
from support.jupyter_server import WITH_CLIENT_PACKAGE
from support.lab import Lab

_, *SECTIONS = re.split(r"^## (.*)\n", (ROOT / "docs/guide.md").read_text(), flags=re.MULTILINE)
CHAPTERS = dict(zip(SECTIONS[::2], SECTIONS[1::2], strict=True))
EXAMPLE = re.compile(r"^```(\w*)\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", re.DOTALL | re.MULTILINE)
DEFAULT_ADDRESS = "127.0.0.1:9888"

# Each runs the files whose names it reads, and prints END after each. A failure ends it.
END = "\x1e"
BASH_LOOP = f'while read -r file; do source "$file" </dev/null; printf {END}; done'
PYTHON_LOOP = f"for file in open(0): exec(open(file.strip()).read()); print(end={END!r})"


def unused_address():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"127.0.0.1:{server.getsockname()[1]}"


class Interpreter:
    """A shell or a Python that keeps its variables from block to block."""

    def __init__(self, scratch, *argv, env):
        self._scratch = scratch
        self._process = scratch.spawn(*argv, env=env, stdin=subprocess.PIPE)

    def run(self, code):
        process = self._process
        seen = len(process.stdout)
        process.popen.stdin.write(f"{self._scratch.write('example', code)}\n".encode())
        process.popen.stdin.flush()
        process.wait_until(lambda: END in process.stdout[seen:], code)
        return process.stdout[seen:].removesuffix(END)

    def close(self):
        self._process.popen.stdin.close()
        self._process.finish()


class Reader:
    """Has a terminal, and opens another for each server. Its gateway is on a free port."""

    def __init__(self, scratch, serve, stack):
        self._scratch, self._serve, self._stack = scratch, serve, stack
        self._address = unused_address()
        self._env = {"PATH": f"{BUILD}:{scratch.env['PATH']}"}
        self._shell = self._open("bash", "-e", "-o", "pipefail", "-c", BASH_LOOP)
        self._gateway = self._python = None

    def _open(self, *argv, **env):
        interpreter = Interpreter(self._scratch, *argv, env=self._env | env)
        self._stack.callback(interpreter.close)
        return interpreter.run

    def sh(self, code):
        code = code.replace(DEFAULT_ADDRESS, self._address)
        if code.startswith("cellblock serve"):
            flags = shlex.split(code.replace("~", str(self._scratch.home)))[2:]
            flags += ["--listen", self._address, "--state-dir", ".local/state/cellblock"]
            self._gateway = self._serve(*flags, env={"CELLBLOCK_TOKEN": None})
        elif code.startswith("cellblock lab"):
            flags = shlex.split(code.replace("~", str(self._scratch.home)))[2:]
            lab = self._stack.enter_context(Lab(self._scratch, *flags))
            kernel = self._stack.enter_context(lab.open_notebook("Untitled.ipynb"))
            self._python = lambda cell: kernel.execute(cell).ok().stdout
        else:
            return self._shell(code)
        return ""

    def python(self, code):
        """Runs in the notebook if one is open, and otherwise as a client of the gateway."""
        if not self._python:
            env = {"CELLBLOCK_URL": self._gateway.url, "CELLBLOCK_TOKEN": self._gateway.token}
            argv = [sys.executable, "-S", "-u", "-c", PYTHON_LOOP]
            self._python = self._open(*argv, **env, **WITH_CLIENT_PACKAGE)
        return self._python(code)

    def json(self, code):
        """An MCP client's config must lead to the tools, and any other must start a gateway."""
        config = json.loads(code)
        if "mcpServers" in config:
            (server,) = config["mcpServers"].values()
            command = shlex.join([server["command"], *server["args"]])
            request = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/list"})
            assert '"run_code"' in self._shell(f"echo '{request}' | {command}")
        else:
            self._serve(config=config).stop()
        return ""


@pytest.mark.parametrize("title", CHAPTERS)
def test_a_chapter_prints_what_it_shows(scratch, serve, title):
    require(shutil.which("curl") and shutil.which("jq") and shutil.which("openssl"), "its tools")
    examples = EXAMPLE.findall(CHAPTERS[title])
    assert any(shown for _, _, shown in examples)

    with ExitStack() as stack:
        reader = Reader(scratch, serve, stack)
        for language, code, shown in examples:
            printed = getattr(reader, language)(code).rstrip("\n")
            pattern = re.escape(shown.rstrip("\n")).replace("…", ".+")
            assert re.fullmatch(pattern, printed), f"{code}\nprinted:\n{printed}\nnot:\n{shown}"
