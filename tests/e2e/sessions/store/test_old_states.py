"""Every state directory that a release has written still opens. states/write.py makes them."""

import json
import tarfile
from pathlib import Path

import pytest

from support.v1 import Session

STATES = Path(__file__).parent / "states"
VERSIONS = ["0.1.0", "format-2"]
LONGEST_RETENTION_S = 3650 * 86400

# `text` is not stored, but made from the outputs, and it now reads their HTML.
RENDERED_ANEW = ('"text":"[image/png]"', '"text":"[image/png] new"')


def known_part(new, old):
    """`new` without the members that have been added since `old`."""
    if isinstance(new, dict) and isinstance(old, dict):
        return {key: known_part(new[key], old[key]) for key in old if key in new}
    if isinstance(new, list) and isinstance(old, list) and len(new) == len(old):
        return [known_part(*pair) for pair in zip(new, old, strict=True)]
    return new


def check_kept(gateway, kept):
    """The sessions that were asleep wake, and others start from the snapshots."""
    found = {Session(gateway, each): stdout for each, stdout in kept["sessions"].items()}
    found |= {
        Session.create(gateway, snapshot=name): out for name, out in kept["snapshots"].items()
    }
    for session, stdout in found.items():
        execution = session.execute(kept["check"])
        assert (execution["stdout"], execution["stderr"]) == (stdout, "")


@pytest.mark.parametrize("version", VERSIONS)
def test_a_released_state_directory_opens_whole(scratch, serve, version):
    with tarfile.open(STATES / f"{version}.tar.gz") as archive:
        archive.extractall(scratch.path, filter="data")
    facts = json.loads((scratch.path / "facts.json").read_text())
    config = facts["config"] | {"retention_s": LONGEST_RETENTION_S}
    gateway = serve("--state-dir", scratch.path / "state", config=config)

    for path, text in facts["answers"].items():
        reply = gateway.get(path).expect(200)
        if "/files/" in path or path.endswith("format=diff"):
            assert reply.body.decode() == text
        else:
            old = json.loads(text.replace(*RENDERED_ANEW))
            assert known_part(reply.json, old) == old, path

    if "kept" in facts:
        check_kept(gateway, facts["kept"])
    replay, repeat = facts["replay"], facts["repeat"]
    session = Session(gateway, replay["session"])
    was_asleep = session.model["saved"] is not None
    losses = session.post("/resume").expect(200).json["not_carried"]
    assert ("variables" in [loss["kind"] for loss in losses]) != was_asleep
    session.post("/stop").expect(200)
    replayed = session.post("/restart", {"replay": True}).expect(200).json["executions"]
    assert {execution["status"] for execution in replayed} == {"ok"}
    again = Session(gateway, repeat["session"]).post(
        "/execute", repeat["body"], headers=repeat["headers"]
    )
    assert again.expect(200).json["id"] in facts["answers"][f"{session.path}/executions"]

    session.post("/stop").expect(200)
    session.post("/snapshots", {"name": "today"}).expect(201)
    for each in (session, Session.create(gateway, snapshot="today")):
        assert each.execute(replay["check"])["stdout"] == replay["stdout"]
        assert each.files.read("out/a.txt") == b"written"
        assert each.get("/cells").json["cells"][0]["source"] == "# Title"
