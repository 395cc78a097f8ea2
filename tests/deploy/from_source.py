"""`make install` from a fresh clone of the last commit, and the Python client's wheel."""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from support import ROOT, Gateway, Scratch
from support.installed import check_that_a_notebook_runs

BUILD_TIMEOUT_S = 1800
pytestmark = pytest.mark.timeout(2 * BUILD_TIMEOUT_S)

USE_THE_CLIENT = """
import cellblock, importlib.metadata
with cellblock.Client().create_session() as session:
    print(session.execute("print(6 * 7)").stdout.strip())
print(importlib.metadata.version("cellblock"))
print(cellblock.__file__)
"""


def files_beneath(top):
    return {str(path.relative_to(top)) for path in top.rglob("*") if not path.is_dir()}


@pytest.fixture(scope="module")
def prefix(scratch):
    return scratch.home / "R&D tools"


@pytest.fixture(scope="module")
def installed(scratch, prefix):
    """Installs as the user, in `prefix` and twice staged for /usr, and then deletes the clone."""
    origin, clone = scratch.path / "origin.git", scratch.home / "clone"
    subprocess.run(["git", "clone", "-q", "--bare", "--depth=1", ROOT.as_uri(), origin], check=True)
    scratch.run("git", "clone", "-q", origin.as_uri(), clone)

    def make(*words, **options):
        jobs = f"-j{os.cpu_count()}"
        return scratch.run(
            "make", "-s", jobs, *words, cwd=clone, timeout=BUILD_TIMEOUT_S, **options
        )

    make("install", f"PREFIX={prefix}")
    assert "PREFIX must start with /" in make("install", "PREFIX=~/x", status=2).log
    for name in ("staged", "removed"):
        make("install", "PREFIX=/usr", f"DESTDIR={scratch.home / name}")
    (scratch.home / "removed/etc/cellblock/config.json").write_text("edited")
    for target in ("install", "uninstall"):
        make(target, "PREFIX=/usr", f"DESTDIR={scratch.home / 'removed'}")
    assert scratch.run("git", "status", "--porcelain", cwd=clone).stdout == ""
    for directory in (origin, clone):
        shutil.rmtree(directory)


@pytest.mark.usefixtures("installed")
def test_an_ordinary_user_runs_a_notebook_without_the_clone(scratch, prefix):
    check_that_a_notebook_runs(scratch, prefix / "bin/cellblock")


@pytest.mark.usefixtures("installed")
def test_files_go_beneath_destdir_and_name_only_the_prefix(scratch, prefix):
    staged, unit = scratch.home / "staged", "lib/systemd/system/cellblock.service"
    assert {name.removeprefix("usr/") for name in files_beneath(staged)} == files_beneath(prefix)
    assert f'ExecStart="{prefix}/bin/cellblock"' in (prefix / unit).read_text()
    assert 'ExecStart="/usr/bin/cellblock"' in (staged / "usr" / unit).read_text()
    for name in files_beneath(staged):
        assert not (staged / name).is_symlink()
        assert bytes(staged) not in (staged / name).read_bytes()


@pytest.mark.usefixtures("installed")
def test_uninstall_leaves_only_the_config(scratch):
    removed = scratch.home / "removed"
    assert files_beneath(removed) == {"etc/cellblock/config.json"}
    assert (removed / "etc/cellblock/config.json").read_text() == "edited"


def test_the_wheel_is_whole_and_works_without_its_source():
    with Scratch() as scratch, Gateway(scratch) as gateway:
        source, venv = scratch.home / "source", scratch.home / "venv"
        ignore = shutil.ignore_patterns("__pycache__", "*.egg-info", "build")
        shutil.copytree(ROOT / "clients/python", source, ignore=ignore)
        expected = {name for name in files_beneath(source) if name.startswith("cellblock/")}
        pip = [sys.executable, "-m", "pip", "--disable-pip-version-check"]
        scratch.run(*pip, "wheel", "--no-index", "--no-build-isolation", source)
        shutil.rmtree(source)

        [wheel] = scratch.home.glob("cellblock-*-py3-none-any.whl")
        with zipfile.ZipFile(wheel) as archive:
            assert {name for name in archive.namelist() if ".dist-info/" not in name} == expected

        scratch.run(sys.executable, "-m", "venv", "--without-pip", venv)
        scratch.run(*pip, "--python", venv / "bin/python", "install", "--no-index", wheel)
        env = {"CELLBLOCK_URL": gateway.url, "CELLBLOCK_TOKEN": gateway.token}
        answer, version, place = scratch.run(
            venv / "bin/python", "-c", USE_THE_CLIENT, env=env
        ).stdout.splitlines()
        assert answer == "42"
        assert f"cellblock {version}\n" == scratch.run(scratch.cellblock, "--version").stdout
        assert place.startswith(str(venv))
