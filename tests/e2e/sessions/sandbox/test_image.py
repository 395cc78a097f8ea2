"""A profile's own root. `make test-image` supplies a real one."""

import base64
import os

import pytest

from support import e2b, write_kernelspec
from support.dynasty import Dynasty
from support.images import unpacked_shell
from support.mcp import agent_over_http
from support.v1 import Session

DEBIAN = os.environ.get("CELLBLOCK_TEST_IMAGE")


def test_links_in_an_image_never_lead_to_the_host(serve, scratch):
    image = scratch.path / "image"
    kernels = image / "usr/share/jupyter/kernels"
    canary = write_kernelspec(scratch.path / "host", "canary", files={"logo-32x32.png": "canary"})
    own = write_kernelspec(image / "srv", "own", ["/usr/bin/true"], files={"logo-64x64.png": "own"})
    (own / "logo-32x32.png").symlink_to(canary / "logo-32x32.png")
    (kernels / "linked-file").mkdir(parents=True)
    (kernels / "linked-file/kernel.json").symlink_to(canary / "kernel.json")
    (kernels / "absolute").symlink_to(canary)
    (kernels / "relative").symlink_to(os.path.relpath(canary, kernels))
    (kernels / "own").symlink_to("/srv/kernels/own")
    (image / "usr/bin").symlink_to("/usr/bin")
    for name in ("linked-file", "absolute", "relative"):
        assert (kernels / name / "kernel.json").is_file()

    gateway = serve(config={"profiles": {"default": {"root": image}}})
    assert list(gateway.get("/api/kernelspecs").json["kernelspecs"]) == ["own"]
    assert gateway.get("/kernelspecs/own/logo-64x64.png").body == b"own"
    gateway.get("/kernelspecs/own/logo-32x32.png").expect(404)
    assert 'has no program "/usr/bin/true"' in gateway.post("/api/kernels", {}).json["message"]


def test_a_root_with_no_kernel_and_no_bash_runs_commands_on_every_front(serve, scratch):
    root = unpacked_shell(scratch.path / "image")
    dynasty = Dynasty(serve, profiles={"default": {"root": root, "pool": 1}})
    gateway = dynasty.first
    reason = "the image has no Jupyter kernel"

    def sh(session, command):
        return session.post("/commands", {"command": command}).expect(200).json["stdout"]

    session, unused = Session.create(gateway), Session.create(gateway)
    assert (session.model["state"], session.model["kernel"]) == ("idle", None)
    assert sh(session, "echo $0 > kept; cat kept") == "/bin/sh\n"
    assert reason in session.post("/execute", {"code": "1"}).expect(400).json["message"]
    assert reason in gateway.post("/v1/sessions", {"kernel": "r"}).expect(400).json["message"]
    assert reason in gateway.post("/api/kernels", {}).json["message"]
    assert "no kernel" in session.post("/checkpoints", {"name": "a"}).expect(409).json["message"]
    assert session.post("/pause").expect(200).json["state"] == "paused"
    session.post("/resume").expect(200)
    assert sh(session.fork(), "cat kept") == "/bin/sh\n"

    dynasty.succeed()
    assert (sh(session, "cat kept"), sh(unused, "echo new")) == ("/bin/sh\n", "new\n")
    for stop, start in (({}, None), ({"variables": False}, "/restart"), ({}, "/resume")):
        session.post("/stop", stop).expect(200)
        assert not start or session.post(start).expect(200).json["state"] == "idle"
        assert sh(session, "cat kept") == "/bin/sh\n"

    with agent_over_http(gateway) as agent:
        assert "from mcp" in agent.ok("run_command", command="echo from mcp")
        assert reason in agent.fails("run_code", code="1")
        assert "Started session" in agent.ok("new_session")

    with e2b.Sandbox.create(gateway) as sandbox:
        for body in ({}, {"memory": False}):
            sandbox.control.post(f"/sandboxes/{sandbox.id}/pause", body).expect(204)
            assert sandbox.control.post(f"/sandboxes/{sandbox.id}/connect", {}).status in (200, 201)
        process = {"process": {"cmd": "/bin/bash", "args": ["-l", "-c", "echo abcde"]}}
        kind = {"Content-Type": e2b.STREAM}
        started = sandbox.post("/process.Process/Start", body=e2b.frame(process), headers=kind)
        assert base64.b64encode(b"abcde\n") in started.body
        assert reason in sandbox.post("/execute", {"code": "1"}).body.decode()
    dynasty.close()


@pytest.mark.skipif(not DEBIAN, reason="run by `make test-image`")
@pytest.mark.parametrize("user", ["root", "ordinary"])
def test_a_kernel_runs_in_a_debootstrap_image(serve):
    gateway = serve(config={"profiles": {"debian": {"root": DEBIAN}}})
    look = "import os; print(os.stat('/usr').st_ino, os.path.exists('/var/log/bootstrap.log'))"
    with gateway.start_kernel(env={"KERNEL_PROFILE": "debian"}) as kernel:
        assert kernel.execute(look).stdout == f"{os.stat(f'{DEBIAN}/usr').st_ino} True\n"
        assert kernel.execute("!whoami; pwd").stdout.split() == ["user", "/home/user"]
        assert "Read-only" in kernel.execute("open('/usr/new', 'w')").reply.content["evalue"]
        assert kernel.execute("open('new', 'w').write('yes')").result == "3"
        session = Session(gateway, kernel.model["cellblock"]["session_id"])
        session.value("n = 7")
        session.post("/checkpoints", {"name": "a"}).expect(201)
        session.value("n = 8")
        assert session.fork().value("n, os.path.exists('/var/log/bootstrap.log')") == (8, True)
        session.roll_back("a")
        assert session.value("n") == 7
    with gateway.start_kernel() as kernel:
        assert kernel.execute(look).stdout == f"{os.stat('/usr').st_ino} False\n"
