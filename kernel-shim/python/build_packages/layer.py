"""Installs pip's packages with uv, in a venv that lies over the kernel's own installation.

uv looks at one environment only. So while it works, the venv holds a stub of each of the kernel's
packages: the metadata, and no files. All of them are required, with no version. uv then keeps
those that fit, and adds only what is new or must change, such as a pandas for an older numpy.
"""

from __future__ import annotations

import functools
import re
import shutil
import site
import sys
from importlib import metadata
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from build_packages import tools
from build_packages.tools import ENV, HOME, Failure

VENV = ENV / "venv"
PYTHON = VENV / "bin/python"
SITE = VENV / f"lib/python{sys.version_info[0]}.{sys.version_info[1]}/site-packages"

_KEPT = HOME / "kept.txt"
_PINS = HOME / "pins.txt"
_STUB_MARK = "cellblock-stub"
_UV = ("--no-config", "--no-python-downloads", "--no-progress", f"--cache-dir={HOME}/uv")
_ADDED = re.compile(r" \+ ([\w.-]+)==(\S+)")


@functools.cache
def _distributions() -> dict[str, tuple[str, metadata.Distribution]]:
    """The kernel's own, by name, each with its version."""
    found: dict[str, tuple[str, metadata.Distribution]] = {}
    for each in metadata.distributions():
        try:
            fields = each.metadata
            name = Requirement(fields["Name"] or "").name
            found.setdefault(canonicalize_name(name), (str(Version(fields["Version"] or "")), each))
        except (InvalidRequirement, InvalidVersion, KeyError, OSError, TypeError):
            continue  # no resolver could use it
    return found


def list_installed() -> dict[str, str]:
    return {name: version for name, (version, _) in _distributions().items()}


def _is_worth_keeping(text: str) -> bool:
    """conda and Debian leave some requirements unmet on purpose, and those stay so."""
    try:
        needed = Requirement(text)
    except InvalidRequirement:
        return False
    if needed.marker and not needed.marker.evaluate({"extra": ""}):
        return not needed.url
    version, _ = _distributions().get(canonicalize_name(needed.name), (None, None))
    return bool(version and not needed.url and needed.specifier.contains(version, True))


def _write_stub(name: str, version: str, distribution: metadata.Distribution) -> None:
    folder = SITE / f"{name.replace('-', '_')}-{version}.dist-info"
    extras = distribution.metadata.get_all("Provides-Extra") or []
    lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    lines += [f"Provides-Extra: {each}" for each in extras]
    lines += [
        f"Requires-Dist: {each}" for each in filter(_is_worth_keeping, distribution.requires or [])
    ]
    files = {"METADATA": "\n".join(lines) + "\n", _STUB_MARK: "", "RECORD": ""}
    files["RECORD"] = "".join(f"{folder.name}/{each},,\n" for each in files)
    folder.mkdir()
    for file, text in files.items():
        (folder / file).write_text(text, encoding="utf-8")


def create() -> None:
    tools.run(
        "uv", "venv", *_UV, "--no-project", "--python", sys.executable, str(VENV), is_quiet=True
    )
    for name, (version, distribution) in _distributions().items():
        _write_stub(name, version, distribution)
    _KEPT.write_text("\n".join(_distributions()), encoding="utf-8")


def _pip_install(python: str, *arguments: str, is_quiet: bool = False) -> list[str]:
    """A name comes from the first index that has it."""
    *first, last = tools.setting("indexes") or [None]
    sources = [f"--index={each}" for each in first]
    sources.append(f"--default-index={last}" if last else "--no-index")
    command = ("pip", "install", *_UV, "--python", python, *sources, *arguments)
    return tools.run("uv", *command, is_quiet=is_quiet)[1]


def resolve(
    python: str, files: list[str], constraints: list[str], is_layer: bool
) -> dict[str, str]:
    """The versions that would have to be installed."""
    wanted = [f"--requirements={each}" for each in files]
    wanted += [f"--constraints={each}" for each in constraints]
    if is_layer:
        wanted.append(f"--requirements={_KEPT}")
    lines = _pip_install(python, "--dry-run", *wanted, is_quiet=True)
    added = {found[1]: found[2] for line in lines if (found := _ADDED.match(line))}
    if len(added) != sum(line.startswith(" + ") for line in lines):
        raise Failure("a package depends on a URL, and packages come only from the indexes")
    return added


def install(python: str, added: dict[str, str], files: list[str]) -> None:
    """The files go in again, for the hashes that they may hold."""
    _PINS.write_text("\n".join(f"{name}=={version}" for name, version in added.items()))
    hashes = [f"--constraints={each}" for each in files]
    _pip_install(python, "--compile-bytecode", "--no-deps", f"--requirements={_PINS}", *hashes)


def finish() -> None:
    """Lets the venv's own Python, which runs its scripts, find what the stubs stood for."""
    for mark in list(SITE.glob(f"*.dist-info/{_STUB_MARK}")):
        shutil.rmtree(mark.parent)
    for each in SITE.glob("_virtualenv.*"):
        each.unlink()
    folders = [each for each in site.getsitepackages() if Path(each).is_dir()]
    add_them = f"list(map(site.addsitedir, {folders!a}))"
    line = f"import site, sys; sys.prefix == {str(VENV)!a} and {add_them}\n"
    (SITE / "zz-kernel.pth").write_text(line)
