"""A profile's own root. `make test-image` supplies a real one."""

import os

import pytest

from support import write_kernelspec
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
