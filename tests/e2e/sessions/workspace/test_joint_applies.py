"""An apply to several mounts is all or nothing, even if the gateway is killed as it concludes."""

import os
from contextlib import suppress
from http.client import HTTPException

import pytest

from support.tracer import killed_at
from support.v1 import Session


@pytest.mark.parametrize("user", ["root"])
@pytest.mark.parametrize(
    ("call", "number", "text"),
    [("fdatasync", 5, "new"), pytest.param("renameat", 2, "old", marks=pytest.mark.long)],
)
def test_a_kill_between_two_mounts_leaves_them_alike(scratch, serve, call, number, text):
    """Each journal is synced twice before the renames. The fifth sync marks the first as done."""
    files = [scratch.write(f"{name}/file", "old") for name in "ab"]
    flags = ["--state-dir", scratch.path / "state"]
    for file in files:
        flags += ["--mount", f"{file.parent}:/{file.parent.name}:cow"]
    gateway = serve(*flags)
    session = Session.create(gateway)
    for name in "ab":
        session.files.put(f"/{name}/file", b"new").expect(200)

    with killed_at(gateway, call, number), suppress(OSError, HTTPException):
        session.post("/changes/apply")
    assert gateway.process.wait() < 0
    gateway.crash()
    serve(*flags)
    assert [(os.listdir(file.parent), file.read_text()) for file in files] == [(["file"], text)] * 2
