"""disk_mb where the file system has no quotas. `make test-cgroup2` covers those that have."""

import shutil

import pytest

from support import wait_for
from support.limits import death, limited, on_altered_host, own, roomy_kernel

each_user = pytest.mark.parametrize("user", ["root", "ordinary"])

WRITE = """
import os, tempfile, time
def write(name, mib=6):
    with open(name, 'wb') as file:
        file.write(bytes(mib << 20))
"""

# Each takes about 12 MiB, in files that are all under a limit of 8.
HOARDS = {
    "files": "write('a'); write('b')",
    "unlinked": """
held = [tempfile.TemporaryFile(dir='.') for _ in range(2)]
for file in held:
    file.write(bytes(6 << 20))
""",
    "empty-files": "for i in range(3000): open(str(i), 'w').close()",
    "nested": """
for _ in range(1500):
    os.mkdir('d')
    os.chdir('d')
write('a')
os.chdir('/home/user')
""",
    "locked": """
for name in 'ab':
    os.mkdir(name)
    with open(f'{name}/f', 'wb') as file:
        os.chmod(name, 0)
        file.write(bytes(6 << 20))
""",
}


@pytest.fixture
def small(serve):
    gateway = limited(serve, {"disk_mb": 8})
    if "limit disk_mb: soft" not in gateway.log:
        pytest.skip("the temporary directory has project quotas")
    return gateway


@pytest.mark.parametrize("user", ["ordinary", pytest.param("root", marks=pytest.mark.long)])
def test_every_way_to_hoard_is_counted(small):
    kernel, control = small.start_kernel(), roomy_kernel(small)
    clear = "!chmod -R u+rwx .; rm -rf ./*"

    for name, hoard in HOARDS.items():
        control.execute(f"{WRITE}\n{hoard}").ok()
        wait_for(lambda: 11 <= own(control, "usage")["disk_mb"] <= 13, name)
        control.execute(f"held = file = None\n{clear}").ok()

        reply = kernel.execute(f"{WRITE}\n{hoard}\ntime.sleep(30)").reply.content
        assert "8 MiB (disk_mb)" in reply.get("evalue", ""), name
        assert death(kernel)["reason"] == "disk"

        kernel.execute(clear).ok()
        for each in (kernel, control):
            wait_for(lambda each=each: own(each, "usage")["disk_mb"] == 0, f"{name} to be deleted")


@each_user
def test_one_file_stops_at_the_limit_and_space_cannot_be_reserved(small):
    kernel = small.start_kernel()

    assert "File too large" in kernel.execute(f"{WRITE}write('a', 9)").reply.content["evalue"]
    assert "not supported" in kernel.execute("!fallocate -l 1M b").stdout
    roomy_kernel(small).execute(f"{WRITE}write('a', 9)").ok()

    kernel.execute("import signal; signal.signal(signal.SIGXFSZ, signal.SIG_DFL); write('a', 9)")
    assert death(kernel)["reason"] == "disk"


def test_links_are_not_followed_or_counted_twice(small, scratch):
    outside = scratch.write("outside/big", bytes(20 << 20))
    kernel = small.start_kernel()

    kernel.execute(f"{WRITE}os.symlink('{outside}', 'f'); os.symlink('{outside.parent}', 'd')").ok()
    kernel.execute("write('a'); os.link('a', 'b'); os.mkfifo('pipe')").ok()

    wait_for(lambda: own(kernel, "usage")["disk_mb"] == 6)
    assert own(kernel, "last_death") is None


def test_a_session_that_keeps_writing_past_its_limit_is_ended(small):
    kernel = small.start_kernel()
    kernel.execute(f"{WRITE}write('first')").ok()

    # A kernel may start again, and write, before what the last one left has been measured.
    code = WRITE + "for n in range(30): write(os.urandom(8).hex()); time.sleep(1)"
    for _ in range(4):
        assert kernel.execute(code).status == "error"
    kernel.channels.submit(code)

    wait_for(lambda: small.get(kernel.path).status == 404)
    assert "kept writing past its disk limit" in small.log


def test_no_session_starts_while_free_space_is_below_the_reserve(serve, scratch):
    size_mb = shutil.disk_usage(scratch.path).total >> 20
    gateway = serve(config={"disk_reserve_mb": size_mb})

    assert "disk_reserve_mb" in gateway.post("/api/kernels", {}).expect(503).json["message"]


@pytest.mark.parametrize("user", ["root"])
def test_a_session_that_writes_into_the_reserve_is_stopped_and_its_neighbour_spared(scratch, serve):
    disk = scratch.path / "disk"
    disk.mkdir()
    on_altered_host(scratch, f"mount -t tmpfs -o size=64m disk {disk}")
    gateway = serve("--state-dir", disk / "state", config={"disk_reserve_mb": 32})
    writer, neighbour = gateway.start_kernel(), gateway.start_kernel()
    write = "import os, time; open('f', 'wb').write(bytes({} << 20))"
    neighbour.execute(write.format(8)).ok()
    wait_for(lambda: own(neighbour, "usage")["disk_mb"] == 8)

    writer.execute(write.format(36) + "; time.sleep(30)")

    assert death(writer)["reason"] == "disk"
    assert "32 MiB free on the host (disk_reserve_mb)" in death(writer)["message"]
    gateway.post("/api/kernels", {}).expect(503)
    assert neighbour.execute("os.path.getsize('f') >> 20").result == "8"
    writer.execute("import os; os.remove('f')").ok()
    gateway.start_kernel()
    assert own(neighbour, "last_death") is None
