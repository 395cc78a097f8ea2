"""`cellblock run`, `exec`, `ps` and `stop`, as a user types them."""

import os
import pty
import threading

import nbformat
from nbformat.v4 import new_code_cell, new_notebook

# A cell that says when it has begun, and lasts until the file "go" appears beside it.
WAIT = """
import os, time
print("waiting", flush=True)
open("begun", "w").close()
while not os.path.exists("go"):
    time.sleep(0.01)
"""


def tagged(source, *tags):
    return new_code_cell(source, metadata={"tags": list(tags)})


def printed(notebook):
    """What each code cell printed."""
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    return ["".join(o.text for o in cell.outputs if o.get("name") == "stdout") for cell in cells]


class Cli:
    """Runs commands in `folder`, against `gateway` if there is one."""

    def __init__(self, scratch, gateway=None):
        self.scratch = scratch
        self.folder = scratch.home / "project"
        self.folder.mkdir(exist_ok=True)
        self.env = (
            {"CELLBLOCK_URL": gateway.url, "CELLBLOCK_TOKEN": gateway.token} if gateway else {}
        )

    def spawn(self, *argv, env=None, **popen):
        popen = {"cwd": self.folder, "env": self.env | (env or {})} | popen
        return self.scratch.spawn(self.scratch.cellblock, *argv, **popen)

    def __call__(self, *argv, status=0, **options):
        process = self.spawn(*argv, **options)
        process.finish(status)
        return process

    def on_terminal(self, *argv, **options):
        """Runs a command with a terminal for its output, and returns what that was sent."""
        master, slave = pty.openpty()
        chunks = []

        def drain():
            try:
                while chunk := os.read(master, 4096):
                    chunks.append(chunk)
            except OSError:  # the last writer has gone
                pass

        reader = threading.Thread(target=drain, daemon=True)
        reader.start()
        try:
            self(*argv, stdout=slave, stderr=slave, **options)
        finally:
            os.close(slave)
        reader.join()
        os.close(master)
        return b"".join(chunks).decode()

    def notebook(self, *cells, name="n.ipynb", kernel="python3", language="python"):
        """Writes a notebook in which each string is a code cell."""
        cells = [new_code_cell(cell) if isinstance(cell, str) else cell for cell in cells]
        spec = {"name": kernel, "display_name": kernel, "language": language}
        file = self.folder / name
        file.parent.mkdir(parents=True, exist_ok=True)
        nbformat.write(new_notebook(cells=cells, metadata={"kernelspec": spec}), file)
        return file

    def saved(self, name="n.out.ipynb"):
        notebook = nbformat.read(self.folder / name, as_version=nbformat.NO_CONVERT)
        nbformat.validate(notebook)
        return notebook

    def spawn_until_waiting(self, *argv):
        """Starts a command whose code reaches WAIT in the shared folder."""
        process = self.spawn(*argv)
        process.wait_until((self.folder / "begun").exists, "the cell to begin")
        return process

    @property
    def private_state(self):
        return list(self.scratch.home.glob(".local/state/cellblock/local/*"))
