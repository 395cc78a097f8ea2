"""The real kernels of other languages: the default environment's, and `make languages-env`'s."""

import sys
from pathlib import Path

from .host import KERNEL_ENV, require
from .kernelspec import IPYKERNEL, write_kernelspec

LANGUAGES_ENV = Path(sys.prefix).parent / "languages"
COMPILED_ENV = Path(sys.prefix).parent / "compiled"  # `make test-compiled` alone fills it

# What shows that a kernelspec can run here.
EVIDENCE = {
    "python3": LANGUAGES_ENV / "bin/python",
    "debian": Path("/usr/lib/python3/dist-packages/ipykernel"),
    "xpython": LANGUAGES_ENV / "bin/xpython",
    "ir": LANGUAGES_ENV / "share/jupyter/kernels/ir",
    "deno": KERNEL_ENV / "share/jupyter/kernels/deno",
    "bash": KERNEL_ENV / "share/jupyter/kernels/bash",
    "java": COMPILED_ENV / "share/jupyter/kernels/java",
    "xcpp17": COMPILED_ENV / "share/jupyter/kernels/xcpp17",
}


def require_kernel(name):
    require(EVIDENCE[name].exists(), f"the kernel {name}, at {EVIDENCE[name]}")
    return name


def languages_path(directory):
    """A JUPYTER_PATH with the rest, whose python3 has Altair. It writes in `directory`."""
    write_kernelspec(directory, "debian", ["/usr/bin/python3", *IPYKERNEL[1:]])
    return f"{directory}:{LANGUAGES_ENV}/share/jupyter"
