"""OCI images, from files and from a real registry on the loopback."""

import base64
import json
import os
import shutil
import subprocess
import tarfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from cellblock import Client
from support import KERNEL_ENV, Gateway, Scratch, e2b, require, wait_for
from support.cli import Cli, printed
from support.dynasty import Dynasty
from support.gpus import Driver
from support.images import Registry, c_libraries, copy_image, entry, link, shell, write_image
from support.kernelspec import IPYKERNEL
from support.limits import findings
from support.mcp import agent_over_http, agent_over_stdio
from support.v1 import Session

DEBIAN = os.environ.get("CELLBLOCK_TEST_IMAGE")
HASHED_SECRET = "$2b$04$UWmUSTlyIVnzV5oZkxzMou/9BcLX9p/OICkjWM69ptdsLg6431OS."  # "secret"
LOOPBACK = {"allow_private": ["127.0.0.1"]}


def sh(session, command):
    return session.post("/commands", {"command": command}).expect(200).json["stdout"]


def refusal(gateway, status, **body):
    return gateway.post("/v1/sessions", body).expect(status).json["message"]


def marked(text):
    return [entry("etc/mark", text.encode())]


def cached(gateway):
    return list(gateway.state_dir.glob("**/etc/mark"))


@pytest.fixture(scope="module")
def files():
    """A gateway that allows the images in `files.images`."""
    require(shutil.which("skopeo") and shutil.which("umoci"), "skopeo and umoci")
    with Scratch() as scratch:
        images = scratch.path / "images"
        shared = scratch.write("images/shared/file").parent
        profile = {
            "images": [f"{kind}:{images}/*" for kind in ("oci", "oci-archive", "docker-archive")],
            "build_limits": {"disk_mb": 24},
            "mounts": [f"{shared}:/shared"],
        }
        with Gateway(scratch, config={"profiles": {"default": profile}}) as gateway:
            gateway.images = images
            yield gateway


@pytest.mark.parametrize("user", ["root", "ordinary"])
def test_an_image_is_pulled_once_and_runs_with_its_env(scratch, serve):
    env = ["A=the image's", "B=the image's", "HOME=/root", "PATH=/opt/tool:/bin", "http_proxy=x"]
    first = [
        entry("opt/tool/hello", b"#!/bin/sh\necho hello", mode=0o4750, uid=7),
        entry("opt/private", type=tarfile.DIRTYPE, mode=0o6000),
        entry("opt/private/secret", b"readable\n", mode=0),
        entry("opt/gone"),
    ]
    second = [entry("opt/.wh.gone"), *marked("v1\n")]
    digest = write_image(scratch.path / "layout", shell(), first, second, env=env)
    with Registry(scratch) as registry:
        name = f"{registry.host}/team/tools"
        for tag in ("v1", "same"):
            copy_image(scratch, f"oci:{scratch.path}/layout", f"docker://{name}:{tag}")
        profile = {"images": [f"{registry.host}/team/*"], "env": {"B": "the profile's"}}
        profiles = {"default": profile | {"network": LOOPBACK}, "outside": profile}
        gateway = serve(config={"profiles": profiles})
        with ThreadPoolExecutor() as threads:
            one, _ = threads.map(lambda _: Session.create(gateway, image=f"{name}:v1"), range(2))
        fetched = registry.process.log.count("/blobs/")
        again = Session.create(gateway, image=f"{name}:same")

        assert one.model["image"] == again.model["image"] == {"source": name, "digest": digest}
        assert registry.process.log.count("/blobs/") == fetched
        assert len(cached(gateway)) == 1
        assert "manifest unknown" in refusal(gateway, 400, image=f"{name}:absent")
        assert "matches none" in refusal(gateway, 403, image=f"{registry.host}/other/tools")
        assert "allow_private" in refusal(gateway, 400, image=f"{name}:v1", profile="outside")
        assert '"images"' in refusal(gateway, 403, image=f"{name}:v1", profile="strict")

    assert sh(one, "hello; cat /opt/private/secret; echo /opt/*") == (
        "hello\nreadable\n/opt/private /opt/tool\n"
    )
    assert sh(one, 'echo "$A, $B, $HOME, $http_proxy"') == (
        "the image's, the profile's, /home/user, http://127.0.0.1:3128\n"
    )
    assert sh(one, "echo > /etc/mark || cat /etc/mark") == "v1\n"
    assert not (cached(gateway)[0].parents[1] / "opt/tool/hello").stat().st_mode & 0o6000
    assert sh(Session.create(gateway, image=f"{name}:v1").fork(), "cat /etc/mark") == "v1\n"
    sh(one, "echo kept > file")
    one.post("/snapshots", {"name": "a"}).expect(201)
    assert sh(Session.create(gateway, snapshot="a"), "cat /etc/mark file") == "v1\nkept\n"


def test_a_session_wakes_on_the_digest_that_it_had(scratch, serve):
    layout = scratch.path / "layout"
    with Registry(scratch) as registry:
        name = f"{registry.host}/tools"

        def push(version, tag):
            digest = write_image(layout, shell(), marked(version))
            copy_image(scratch, f"oci:{layout}", f"docker://{name}:{tag}")
            return digest

        def profiles(tag):
            return {"default": {"image": f"{name}:{tag}", "network": LOOPBACK}}

        old = push("old", "a")
        dynasty = Dynasty(serve, profiles=profiles("a"))
        running, stopped = Session.create(dynasty.first), Session.create(dynasty.first)
        stopped.post("/stop").expect(200)
        push("new", "a")
        push("new", "b")
        dynasty.succeed(profiles=profiles("b"))

        assert sh(Session.create(dynasty.first), "cat /etc/mark") == "new"
        assert sh(running, "cat /etc/mark") == "old"
        running.post("/stop").expect(200)
        (mark,) = [each for each in cached(dynasty.gateway) if each.read_text() == "old"]
        shutil.rmtree(mark.parents[2])
        stopped.post("/resume").expect(200)
        assert stopped.model["image"]["digest"] == old
        assert sh(stopped, "cat /etc/mark") == "old"
        dynasty.close()


def test_a_registry_with_its_own_certificate_and_a_password(scratch, serve):
    key, certificate = scratch.path / "key.pem", scratch.path / "certificate.pem"
    openssl = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    names = ["-addext", "subjectAltName=DNS:localhost", "-keyout", key, "-out", certificate]
    subprocess.run([*openssl.split(), *names], check=True, capture_output=True)
    users = scratch.write("users", f"ada:{HASHED_SECRET}\n")
    tls = {"tls": {"certificate": str(certificate), "key": str(key)}}
    auth = {"htpasswd": {"realm": "test", "path": str(users)}}
    write_image(scratch.path / "layout", shell(), marked("private"))
    with Registry(scratch, tls, auth=auth) as registry:
        host = registry.host.replace("127.0.0.1", "localhost")
        flags = ["--dest-creds", "ada:secret", "--dest-compress-format", "zstd"]
        copy_image(scratch, f"oci:{scratch.path}/layout", f"docker://{host}/a", *flags)
        blobs = scratch.home.glob("registry/**/data")
        assert any(b'+zstd"' in each.read_bytes() for each in blobs)
        logins = {"auths": {host: {"auth": base64.b64encode(b"ada:secret").decode()}}}
        settings = {"ca": certificate, "auth": scratch.write("auth.json", json.dumps(logins))}

        def profile(*keys):
            own = {"insecure": False} | {key: settings[key] for key in keys}
            return {"images": [f"{host}/a"], "registries": {host: own}, "network": LOOPBACK}

        profiles = {"default": profile("ca", "auth"), "ca": profile("ca"), "auth": profile("auth")}
        gateway = serve(config={"profiles": profiles})

        assert sh(Session.create(gateway, image=f"{host}/a"), "cat /etc/mark") == "private"
        assert "unauthorized" in refusal(gateway, 400, image=f"{host}/a", profile="ca")
        assert "certificate" in refusal(gateway, 400, image=f"{host}/a", profile="auth")


def test_each_kind_of_file_is_read_anew_when_it_changes(files):
    layout = files.images / "layout"
    write_image(layout, shell(), marked("one"))
    references = [f"oci:{layout}"]
    for kind in ("docker-archive", "oci-archive"):
        references.append(f"{kind}:{files.images}/{kind}.tar")
        copy_image(files.scratch, f"oci:{layout}", references[-1])
    for reference in references:
        with Session.create(files, image=reference) as session:
            assert sh(session, "cat /etc/mark") == "one"

    write_image(layout, shell(), marked("two"))
    with Session.create(files, image=f"oci:{layout}") as session:
        assert sh(session, "cat /etc/mark") == "two"


def write_image_with_kernel(scratch):
    """To keep the image small, its Python leads to a mount of the default kernel."""
    spec = {"argv": ["python", *IPYKERNEL[1:]], "display_name": "Own", "language": "python"}
    kernel = [
        entry("opt/own/bin/python", f'#!/bin/sh\nexec {IPYKERNEL[0]} "$@"'.encode(), mode=0o755),
        entry("opt/own/share/jupyter/kernels/own/kernel.json", json.dumps(spec).encode()),
    ]
    layers = shell(), c_libraries(), kernel, marked("own")
    write_image(scratch.path / "own", *layers, env=["PATH=/opt/own/bin:/bin", "A=1"])
    return f"oci:{scratch.path}/own"


@pytest.mark.long
def test_the_python_client_run_and_mcp_name_an_image(scratch, serve):
    own, mount = write_image_with_kernel(scratch), f"{KERNEL_ENV}:{KERNEL_ENV}:ro"
    look = "print(open('/etc/mark').read())"
    gateway = serve(config={"profiles": {"default": {"images": [own], "mounts": [mount]}}})
    for cli, flags in ((Cli(scratch, gateway), []), (Cli(scratch), ["--mount", mount])):
        cli.notebook(look)
        assert "Unpacking the image" in cli("run", "--image", own, *flags, "n.ipynb").log
        assert printed(cli.saved()) == ["own\n"]
        (cli.folder / "n.out.ipynb").unlink()

    with Client(gateway.url, gateway.token) as client:
        assert client.kernels(image=own)[0].name == "own"
        assert client.execute(look, image=own).stdout == "own\n"
        with client.create_session(image=own) as session:
            assert session.execute(look).stdout == "own\n"
    with agent_over_stdio(scratch, "--image", own, "--mount", mount) as agent:
        assert "own" in agent.run(look)


def test_an_image_with_a_kernel_runs_cells_on_every_front(scratch, serve):
    write_image(scratch.path / "bare", shell(), marked("bare"))
    own, bare = write_image_with_kernel(scratch), f"oci:{scratch.path}/bare"
    common = {"images": [f"oci:{scratch.path}/*"], "mounts": [f"{KERNEL_ENV}:{KERNEL_ENV}:ro"]}
    gpus = {"cdi": Driver(scratch, gpus=1).write()}
    profiles = {"default": common | {"image": own}, "gpu": common | {"gpus": gpus}}
    profiles["lost"] = {"image": f"oci:{scratch.path}/nowhere"}
    gateway = serve(config={"profiles": profiles})
    look = "import os; open('/etc/mark').read() + os.environ['A']"

    health = gateway.get("/v1/health").expect(200).json
    assert health["ok"] and health["findings"][0]["detail"].endswith("and has a kernel")
    health = gateway.get("/v1/health?profile=lost").expect(200).json
    assert not health["ok"] and "nowhere" in health["advice"][0]

    assert list(gateway.get("/api/kernelspecs").expect(200).json["kernelspecs"]) == ["own"]
    assert gateway.get("/v1/kernels").json["default"] == "own"
    with gateway.start_kernel() as started:
        assert started.execute(look).result == "'own1'"
    refused = gateway.post("/api/kernels", {"env": {"KERNEL_IMAGE": bare}})
    assert "no Jupyter kernel" in refused.json["message"]
    assert "no Python kernel" in refusal(gateway, 400, image=bare, packages=["a"])
    with agent_over_http(gateway) as agent:
        other = agent.call("new_session", image=bare).structuredContent["session"]
        assert "bare" in agent.ok("run_command", command="cat /etc/mark", session=other)
    with e2b.Sandbox.create(gateway) as sandbox:
        assert "own1" in json.dumps(sandbox.execute(look))

    flags = ["--mount", common["mounts"][0], "--image", "oci:../own"]
    script = scratch.write("home/project/look.py", "print(open('/etc/mark').read())")
    assert scratch.run(scratch.cellblock, "exec", *flags, script).stdout == "own\n"
    config = scratch.write("doctor.json", json.dumps({"profiles": {"default": {"image": bare}}}))
    assert "is unpacked, and has no kernel" in findings(scratch, "--config", config)[0]

    session = Session.create(gateway, profile="gpu", image=own)
    assert session.model["kernels"][0]["started_from"] == "cold"
    assert session.value(look) == "own1"
    assert session.value("import ctypes; ctypes.CDLL('libcuda.so.1').cuInit(0)") == 0
    assert sh(session, "nvidia-smi").startswith("stand-in")


@pytest.mark.skipif(not DEBIAN, reason="run by `make test-image`")
@pytest.mark.parametrize("user", ["root", "ordinary"])
def test_a_whole_debian_starts_warm_and_takes_packages(scratch, serve, index, user):
    tar = ["tar", "--create", "--directory", DEBIAN, "--exclude=./var/cache/apt", "."]
    write_image(scratch.path / "debian", subprocess.check_output(tar))
    image = f"oci:{scratch.path}/debian"
    profiles = {
        "own": {"image": image, "warm": True},
        "default": {"images": [image]} | index.profile,
    }
    gateway = serve(config={"profiles": profiles})

    session = Session.create(gateway, profile="own")
    assert session.model["kernels"][0]["started_from"] == "template"
    assert sh(session, "stat -c %a /usr/bin/passwd; dpkg -s bash | head -1") == (
        "755\nPackage: bash\n"
    )
    session.value("n = 7")
    assert session.fork().value("n") == 7
    index.wheel(f"imaged{user}")
    session = Session.create(gateway, image=image, packages=[f"imaged{user}"])
    assert session.value(f"import imaged{user}, os; os.path.exists('/var/log/bootstrap.log')")


def test_a_path_is_held_to_the_patterns(files):
    outside = files.scratch.path / "outside"
    write_image(outside, shell())
    write_image(files.images / "foreign", marked("x"), architecture="mips")
    write_image(files.images / "shared/layout", marked("x"))
    (files.images / "link").symlink_to(outside)
    (files.images / "junk").write_text("not an archive")

    for path in (outside, files.images / "link", files.images / "../outside", "/absent"):
        assert "matches none" in refusal(files, 403, image=f"oci:{path}")
    assert "sessions can write" in refusal(files, 403, image=f"oci:{files.images}/shared/layout")
    assert "has no" in refusal(files, 400, image=f"oci:{files.images}/absent")
    assert "linux/mips" in refusal(files, 400, image=f"oci:{files.images}/foreign")
    assert "could not find" in refusal(files, 400, image=f"docker-archive:{files.images}/junk")
    assert "expected a string" in refusal(files, 400, image=["a"])


def test_a_hostile_layer_stays_within_its_root(files):
    canary = files.scratch.write("canary/file", "untouched")
    climb = "../" * 12 + str(canary.parent)[1:]
    escapes = [
        entry(f"{climb}/dotted"),
        link("absolute", canary.parent),
        entry("absolute/file", b"changed"),
        link("relative", climb),
        entry("relative/.wh.file"),
        link("etc/leak", canary),
        entry("opt/pipe", type=tarfile.FIFOTYPE, mode=0o666),
        entry("opt/device", type=tarfile.CHRTYPE, devmajor=1, devminor=5, mode=0o666),
    ]
    write_image(files.images / "escapes", shell(), escapes)
    write_image(files.images / "hard", [link("stolen", f"{climb}/file", tarfile.LNKTYPE)])
    write_image(files.images / "root", [link(".", canary.parent), entry("file", b"changed")])

    with Session.create(files, image=f"oci:{files.images}/escapes") as session:
        look = "cat /etc/leak; [ -e /opt/pipe ] || [ -c /opt/device ] || echo none"
        assert sh(session, look) == "none\n"
    for name in ("hard", "root"):
        assert "could not unpack" in refusal(files, 400, image=f"oci:{files.images}/{name}")
    assert os.listdir(canary.parent) == ["file"]
    assert (canary.read_text(), canary.stat().st_nlink) == ("untouched", 1)


@pytest.mark.parametrize(("count", "size"), [(10, 3_000_000), (7000, 1)])
def test_a_layer_cannot_outgrow_the_disk_limit(files, count, size):
    zeros = bytes(size)
    write_image(files.images / "large", [entry(f"zeros{n}", zeros) for n in range(count)])

    assert "over 24 MB" in refusal(files, 400, image=f"oci:{files.images}/large")
    assert not any("zeros0" in names for _, _, names in os.walk(files.state_dir))


@pytest.mark.long
def test_the_disk_limit_ends_an_unpacking_that_the_listing_understates(files):
    """The folders that a path only implies are in no listing. These would take 400 MB."""
    write_image(files.images / "deep", [entry(f"deep{n}/{'d/' * 49}f") for n in range(2000)])

    assert "passed its disk limit of 24 MiB" in refusal(
        files, 400, image=f"oci:{files.images}/deep"
    )
    wait_for(lambda: not list(files.state_dir.glob("cache/server/trash/*")), "an empty trash")
    assert not any("deep0" in names for _, names, _ in os.walk(files.state_dir))
