"""The real kernels of other languages, from the environment that `make languages-env` fills."""

import sys
from pathlib import Path

from .host import require
from .kernelspec import IPYKERNEL, write_kernelspec

LANGUAGES_ENV = Path(sys.prefix).parent / "languages"

# What shows that a kernelspec can run here.
EVIDENCE = {
    "python3": LANGUAGES_ENV / "bin/python",
    "debian": Path("/usr/lib/python3/dist-packages/ipykernel"),
    "xpython": LANGUAGES_ENV / "bin/xpython",
    "ir": LANGUAGES_ENV / "share/jupyter/kernels/ir",
    "deno": LANGUAGES_ENV / "bin/deno",
    "bash": LANGUAGES_ENV / "share/jupyter/kernels/bash",
}


def require_kernel(name):
    require(EVIDENCE[name].exists(), f"the kernel {name}, at {EVIDENCE[name]}")
    return name


def languages_path(directory):
    """A JUPYTER_PATH with all of them, in which python3 has Polars. It writes in `directory`."""
    write_kernelspec(directory, "debian", ["/usr/bin/python3", *IPYKERNEL[1:]])
    if EVIDENCE["deno"].exists():
        argv = [EVIDENCE["deno"], "jupyter", "--kernel", "--conn", "{connection_file}"]
        write_kernelspec(directory, "deno", argv, language="typescript")
    return f"{directory}:{LANGUAGES_ENV}/share/jupyter"
