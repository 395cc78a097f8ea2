import json
import re
import shutil
import signal

from .gateway import with_starts
from .host import ROOT, TOOLS, require
from .http import Http
from .jupyter_server import JupyterServer

ADDRESS = re.compile(r"^  (http://\S+)/lab\?token=(\w+)\n", re.MULTILINE)


class Lab(JupyterServer):
    """`cellblock lab`, running in a `Scratch` and ready for requests."""

    def __init__(self, scratch, *flags, **options):
        self.scratch = scratch
        self.process = scratch.spawn(*command(scratch, *flags), **options)
        found = self.process.wait_until(lambda: ADDRESS.search(self.process.stdout), "JupyterLab")
        Http.__init__(self, found[1], found[2])

    def __exit__(self, *_):
        self.process.stop(signal.SIGINT)


def command(scratch, *flags):
    """With a free port and, unless there is a `--url`, no preloads."""
    flags = [*flags, "--no-browser", "--listen", "127.0.0.1:0"]
    if "--url" not in flags and "--config" not in flags:
        flags += ["--config", scratch.write("lab.json", json.dumps(with_starts(None, False)))]
    if scratch.cellblock.parent == scratch.path / "bin":
        _lend_jupyterlab(scratch)
    return [scratch.cellblock, "lab", *flags]


def _lend_jupyterlab(scratch):
    """To an ordinary user, who has only a copy of the programs."""
    require(scratch.run("test", "-x", TOOLS / "python", status=None).wait() == 0, "open tools")
    package = scratch.cellblock.parent / "libexec/python/cellblock"
    shutil.copytree(ROOT / "clients/python/cellblock", package, dirs_exist_ok=True)
    scratch.env["PATH"] += f":{TOOLS}"
