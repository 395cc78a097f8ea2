"""Builds a session's packages, in a jail of its own: `python -m build_packages resolve|install`.

It runs on the Python of the kernel that they are for. sessions/environment/packages.c writes
recipe.json, and reads a report of versions from standard output, or the reason for a failure.

    env/conda/      conda's packages, if any are asked for
    env/venv/       pip's, as a layer over the kernel's own. If conda's include a Python, that one
                    runs the kernel, and pip's go into its prefix.
    env/start.json  what cellblock_seed/packages.py does to take them up
"""

from __future__ import annotations

import json
import os
import platform
import stat
import sys
from typing import Any

from build_packages import conda, layer, preloads, tools, wishes
from build_packages.tools import ENV, HOME, Failure

_PLAN = HOME / "plan.json"


def _choose_conda(wanted: wishes.Wishes) -> list[conda.Package]:
    specs = list(wanted.conda)
    if wanted.python and (specs or not wanted.python.contains(platform.python_version(), True)):
        if not tools.setting("channels") or not tools.has("micromamba"):
            raise Failure(
                f"the script needs Python {wanted.python}. The kernel's is "
                f"{platform.python_version()}, and there is no conda channel to take another from"
            )
        specs.append(f"python {wanted.python}")
    return conda.solve(specs) if specs else []


def _report(packages: list[conda.Package], added: dict[str, str]) -> dict[str, Any]:
    versions = {each["name"]: f"{each['version']}={each['build']}" for each in packages}
    own_python = versions.get("python", "").partition("=")[0]
    inherited = {} if own_python else layer.list_installed()
    return {
        "python": own_python or platform.python_version(),
        "conda": dict(sorted(versions.items())),
        "pip": dict(sorted(added.items())),
        "inherited": {name: inherited[name] for name in sorted(inherited.keys() - added.keys())},
    }


def _resolve() -> dict[str, Any]:
    wanted = wishes.gather(tools.recipe()["wishes"])
    packages = _choose_conda(wanted)
    ENV.mkdir()
    has_python = conda.has_python(packages)
    if has_python and wanted.files:
        conda.install(packages)  # uv must see what is there
    elif not has_python:
        layer.create()
    python = str(conda.PREFIX / "bin/python" if has_python else layer.PYTHON)
    added = (
        layer.resolve(python, wanted.files, wanted.constraints, not has_python)
        if wanted.files
        else {}
    )
    _PLAN.write_text(json.dumps([packages, python, added, wanted.files + wanted.constraints]))
    return _report(packages, added)


def _publish() -> None:
    """Sessions run under other ids. A pipe would let those that share this talk."""
    ENV.chmod(0o755)
    for directory, folders, files in os.walk(ENV):
        for name in (*folders, *files):
            path = os.path.join(directory, name)
            mode = os.lstat(path).st_mode
            if stat.S_ISDIR(mode) or stat.S_ISREG(mode):
                os.chmod(path, 0o755 if stat.S_ISDIR(mode) or mode & stat.S_IXUSR else 0o644)
            elif not stat.S_ISLNK(mode):
                os.unlink(path)


def _install() -> dict[str, Any]:
    packages, python, added, files = json.loads(_PLAN.read_text())
    has_python = conda.has_python(packages)
    probe = preloads.Probe(tools.setting("preload") if added and not has_python else [])
    if packages and not conda.PREFIX.exists():
        conda.install(packages)
    if added:
        layer.install(python, added, files)
    start: dict[str, Any] = {"variables": conda.activate() if packages else {}}
    if not has_python:
        layer.finish()
        start.update(prefix=sys.prefix, site=str(layer.SITE))
    (ENV / "start.json").write_text(json.dumps(start))
    _publish()
    kept = probe.count_untouched(layer.SITE) if added else len(tools.setting("preload"))
    return {**_report(packages, added), "preloads": 0 if has_python else kept}


def main() -> int:
    try:
        print(json.dumps(_resolve() if sys.argv[1] == "resolve" else _install()))
    except Failure as failure:
        print(failure, end="")
        return os.EX_TEMPFAIL if failure.is_temporary else 1
    return 0


sys.exit(main())
