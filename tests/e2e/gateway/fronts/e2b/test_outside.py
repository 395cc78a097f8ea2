"""What holds when files are reached outside the home, and when a jail is unsealed."""

from contextlib import closing

import pytest

from support.dynasty import Dynasty
from support.e2b import STREAM, Sandbox, control, frame
from support.images import unpacked_shell


def shell(gateway, sandbox, text):
    result = gateway.post(f"/v1/sessions/{sandbox.id}/commands", {"command": text}).expect(200).json
    return result["stdout"] + result["stderr"]


def write(sandbox, path, data=b"new"):
    return sandbox.post(f"/files?path={path}", body=data)


def call(sandbox, method, **body):
    return sandbox.post(f"/filesystem.Filesystem/{method}", body)


@pytest.mark.parametrize("user", ["root", "ordinary"])
def test_nothing_leads_to_the_host_or_past_a_limit(scratch, serve):
    canary = scratch.write("host/canary", "host's")
    project = scratch.write("project/fixed", "fixed").parent
    mounts = [f"{project}:/data/project:rw", f"{project}/fixed:/data/project/fixed:ro"]
    mounts.append(f"{canary.parent}:/usr/share/doc:ro")
    limits = {"memory_mb": 256}
    gateway = serve(config={"profiles": {"default": {"mounts": mounts, "limits": limits}}})
    sandbox = Sandbox.create(gateway)

    shell(
        gateway,
        sandbox,
        f"cd /tmp; ln -s {canary} out; ln -s ../../..{canary} up; mkfifo pipe; "
        f"ln -s /proc/self/root{canary} magic; ln -s /data/project/fixed ro",
    )
    for name, status in {"out": 404, "up": 404, "magic": 403, "pipe": 409}.items():
        sandbox.get(f"/files?path=/tmp/{name}").expect(status)
    for name in ("magic", "ro"):
        write(sandbox, f"/tmp/{name}").expect(403)

    files = f"/v1/sessions/{sandbox.id}/files"
    gateway.request("PUT", f"{files}/tmp/a?absolute=true", body=b"by /v1").expect(201)
    gateway.request("PUT", f"{files}/etc/a?absolute=true", body=b"").expect(403)
    edit = {"path": "/tmp/a", "old": "by", "new": "from"}
    gateway.post(f"/v1/sessions/{sandbox.id}/edit", edit).expect(200)

    # In /v1 no link leads from the workspace to the system, and nothing to another session.
    shell(gateway, sandbox, "ln -s /tmp/a ~/link")
    gateway.get(f"{files}/link").expect(403)
    with Sandbox.create(gateway) as other:
        other.get("/files?path=/tmp/a").expect(404)
        other.get(f"/files?path={gateway.state_dir}/workspaces/{sandbox.id}/link").expect(404)
    assert shell(gateway, sandbox, "cat /tmp/a; head -c 100M /dev/zero > /dev/shm/b") == "from /v1"
    assert (
        "half of memory_mb" in write(sandbox, "/tmp/c", bytes(30 << 20)).expect(507).json["message"]
    )
    shell(gateway, sandbox, "rm /dev/shm/b")

    # This unseals the jail.
    write(sandbox, "/usr/local/bin/tool").expect(200)
    rights = "grep -E '^(Cap|NoNewPrivs)' /proc/self/status"
    assert shell(gateway, sandbox, f"sudo {rights}") == shell(gateway, sandbox, rights)
    assert shell(gateway, sandbox, "cat /usr/share/doc/canary") == "host's"
    for command in (
        "touch /run/cellblock-python/filter",
        "touch /usr/share/doc/canary",
        "touch /sys/a",
        "mv /run /moved",
        "mv /proc /moved",
        "mv /home /moved",
        "mount -t tmpfs none /mnt",
        "head -c 200M /dev/zero > /opt/large",
    ):
        attempt = f"sudo sh -c '{command}' >/dev/null 2>&1 && echo allowed; rm -f /opt/large"
        assert shell(gateway, sandbox, attempt) == "", command

    assert shell(gateway, sandbox, "mv /data /strayed") == ""
    for path in ("/", "/run", "/proc", "/tmp", "/usr/bin/../../sys", "/strayed"):
        assert call(sandbox, "Remove", path=path).status != 200, path
    assert call(sandbox, "Move", source="/run", destination="/moved").status != 200
    write(sandbox, "/strayed/project/fixed").expect(403)
    write(sandbox, "/usr/share/doc/canary").expect(403)
    assert write(sandbox, "/tmp/out").status in (200, 403)

    # Where the jail has a mount's name to itself, the host's files still do not change.
    attempts = "mv doc was; rm -rf doc was; ln /strayed/project/fixed /strayed/project/twin"
    shell(gateway, sandbox, f"cd /usr/share; sudo sh -c '{attempts}'; cd /strayed/*; echo > twin")
    call(sandbox, "Remove", path="/usr/share")
    call(sandbox, "Move", source="/tmp/a", destination="/strayed/project/fixed")

    assert (canary.read_text(), (project / "fixed").read_text()) == ("host's", "fixed")
    assert sandbox.execute("1", language="python")[-1]["type"] == "end_of_execution"
    gateway.post(f"/v1/sessions/{sandbox.id}/stop", {"variables": False}).expect(200)
    for path in ("tmp/a", "data", "etc/passwd"):
        assert (
            "leads out" in gateway.get(f"{files}/{path}?absolute=true").expect(403).json["message"]
        )


@pytest.mark.long
@pytest.mark.parametrize("user", ["root", "ordinary"])
def test_a_layer_and_a_volume_outlast_the_gateway(serve):
    with closing(Dynasty(serve)) as dynasty:
        control(dynasty.gateway).post("/volumes", {"name": "kept"}).expect(201)
        mounts = [{"name": "kept", "path": "/mnt/kept"}]
        sandbox = Sandbox.create(dynasty.gateway, volumeMounts=mounts)
        model = {"sandboxID": sandbox.id, "envdAccessToken": sandbox.access_token}
        paths = ("/tmp/a", "/usr/local/bin/a", "/app/a", "/mnt/kept/a")
        for path in paths:
            write(sandbox, path).expect(200)

        for end in (dynasty.end, lambda: dynasty.gateway.stop()):
            end()
            dynasty.begin()
            sandbox = Sandbox(dynasty.gateway, model)
            for path in paths:
                assert sandbox.get(f"/files?path={path}").expect(200).body == b"new"
            assert shell(dynasty.gateway, sandbox, "sudo id -u") == "0\n"
        sandbox.control.delete(f"/sandboxes/{sandbox.id}").expect(204)


def test_a_strict_jail_stays_sealed(e2b):
    with Sandbox.create(e2b, templateID="strict") as sandbox:
        write(sandbox, "/tmp/a").expect(200)
        write(sandbox, "/app/a").expect(403)
        assert sandbox.execute("'sudo ls'")[-1]["type"] == "end_of_execution"
        start = frame({"process": {"cmd": "id"}})
        path = "/process.Process/Start?username=root"
        assert (
            b"allow_root" in sandbox.post(path, body=start, headers={"Content-Type": STREAM}).body
        )
        assert "Read-only" in shell(e2b, sandbox, "mkdir /app")


@pytest.mark.parametrize("user", ["root"])
@pytest.mark.parametrize("mode", [0o700, pytest.param(0o755, marks=pytest.mark.long)])
def test_a_layer_shows_no_more_of_a_profiles_root(scratch, serve, mode):
    root = scratch.path / "image"
    unpacked_shell(root)
    scratch.write("image/etc/canary", "root's").chmod(0o600)
    root.chmod(mode)
    gateway = serve(config={"profiles": {"default": {"root": root}}})
    sandbox = Sandbox.create(gateway)
    write(sandbox, "/app/a").expect(200)
    sandbox.get("/files?path=/etc/canary").expect(403)
    assert "Permission denied" in shell(gateway, sandbox, "sudo cat /etc/canary")


def test_a_layer_is_carried_as_it_was_and_spares_volumes(e2b):
    api = control(e2b)
    api.post("/volumes", {"name": "spared"}).expect(201)
    content = "/v1/workspaces/spared/files/a"
    e2b.request("PUT", content, body=b"volume's").expect(201)
    with Sandbox.create(e2b) as source:
        for path in ("/mnt/my%201/a", "/mnt/b", "/usr/local/bin/tool"):
            write(source, path).expect(200)
        assert shell(e2b, source, "cd /usr; rm -r sbin; mkdir sbin; touch sbin/only") == ""
        snapshot = api.post(f"/sandboxes/{source.id}/snapshots", {}).expect(201).json["snapshotID"]

    mounts = [{"name": "spared", "path": "/mnt/my 1"}]
    with Sandbox.create(e2b, templateID=snapshot, volumeMounts=mounts) as copy:
        assert e2b.get(content).body == b"volume's"
        assert shell(e2b, copy, "ls -A /usr/sbin; cat /mnt/b /usr/local/bin/tool") == "only\nnewnew"
    api.delete(f"/templates/{snapshot}").expect(204)
    api.delete("/volumes/spared").expect(204)


@pytest.mark.parametrize("user", ["root", pytest.param("ordinary", marks=pytest.mark.long)])
def test_uploads_count_as_memory_and_no_pause_loses_them(serve):
    limits = {"memory_mb": 256, "disk_mb": 16}
    gateway = serve(config={"profiles": {"default": {"limits": limits}}})
    sandbox = Sandbox.create(gateway)
    path = f"/v1/sessions/{sandbox.id}"
    write(sandbox, "/tmp/large", b"x" * (120 << 20)).expect(200)

    refusal = sandbox.control.post(f"/sandboxes/{sandbox.id}/pause", {}).expect(507)
    assert "/tmp could not be packed into the workspace: its 12" in refusal.json["message"]
    assert shell(gateway, sandbox, "wc -c < /tmp/large") == f"{120 << 20}\n"

    code = "import time; held = b'x' * (140 << 20); time.sleep(30)"
    result = gateway.post(f"{path}/commands", {"argv": ["python", "-c", code]}).expect(200).json
    assert result["status"] == "killed"
    assert "memory" in str(result["error"])
