"""Installs conda's packages with micromamba."""

from __future__ import annotations

import json
import os
import re
import subprocess

from build_packages import tools
from build_packages.tools import ENV, HOME, Failure

Package = dict[str, str]

PREFIX = ENV / "conda"

_FOR_A_KERNEL = ["ipykernel", "pip"]
_CREATE = ("create", "--yes", "--no-rc", f"--root-prefix={HOME}/mamba", f"--prefix={PREFIX}")
_SHELLS_OWN = re.compile(r"PATH|PWD|OLDPWD|SHLVL|_|CONDA_PREFIX")


def has_python(packages: list[Package]) -> bool:
    return any(each["name"] == "python" for each in packages)


def _solve(specs: list[str]) -> list[Package]:
    channels = [f"--channel={each}" for each in tools.setting("channels")]
    if not channels:
        raise Failure('the profile has no conda channel among its "indexes"')
    tools.say(f"Solving for {len(specs)} of conda's packages")
    command = (*_CREATE, "--dry-run", "--json", "--override-channels", *channels, *specs)
    output, _ = tools.run("micromamba", *command, is_quiet=True)
    linked = json.loads(output).get("actions", {}).get("LINK", [])
    keys = ("name", "version", "build", "url", "sha256", "md5")
    return [{key: each.get(key) or "" for key in keys} for each in linked]


def solve(specs: list[str]) -> list[Package]:
    """A Python among them gets what it needs to be a kernel."""
    if not any(re.match(r"python($|[^\w.-])", each) for each in specs):
        packages = _solve(specs)
        if not has_python(packages):
            return packages
    return _solve([*specs, *_FOR_A_KERNEL])


def install(packages: list[Package]) -> None:
    lock = HOME / "explicit.txt"
    lines = [f"{each['url']}#{each['sha256'] or each['md5']}".rstrip("#") for each in packages]
    lock.write_text("\n".join(["@EXPLICIT", *lines, ""]), encoding="utf-8")
    tools.say(f"Fetching and linking {len(packages)} of conda's packages")
    tools.run("micromamba", *_CREATE, f"--file={lock}")


def activate() -> dict[str, str]:
    """The variables that the packages' activation scripts set."""
    if not any(PREFIX.glob("etc/conda/activate.d/*.sh")):
        return {}
    before = {"PATH": f"{PREFIX}/bin:{os.environ['PATH']}", "CONDA_PREFIX": str(PREFIX)}
    script = 'for each in "$CONDA_PREFIX"/etc/conda/activate.d/*.sh; do . "$each" >&2; done; env -0'
    output = subprocess.run(["bash", "-c", script], env=before, stdout=subprocess.PIPE).stdout
    pairs = (each.partition("=") for each in output.decode(errors="replace").split("\0") if each)
    return {name: value for name, _, value in pairs if not _SHELLS_OWN.fullmatch(name)}
