"""Tiny OCI images, made of this host's own programs, and a registry that serves them."""

import gzip
import hashlib
import io
import json
import os
import platform
import re
import shutil
import subprocess
import sys
import tarfile
from functools import cache
from pathlib import Path

from .host import require, wait_for

ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())
GLIBC = ("m", "dl", "pthread", "rt", "util", "resolv")
UNPACKED_REGISTRY = Path(sys.prefix).parent / "registry/usr/bin/docker-registry"
TYPE = "application/vnd.oci.image"


def entry(name, data=b"", **fields):
    """One member of a layer. `fields` are those of a `TarInfo`."""
    info = tarfile.TarInfo(name)
    info.size = len(data)
    for key, value in fields.items():
        setattr(info, key, value)
    return info, data


def link(name, target, kind=tarfile.SYMTYPE):
    return entry(name, type=kind, linkname=str(target))


@cache
def shell():
    """The entries of a system with /bin/sh and cat, and no bash."""
    entries = {}
    for name in ("sh", "cat"):
        program = shutil.which("dash") or "/bin/sh" if name == "sh" else shutil.which(name)
        needed = re.findall(r"/\S+", subprocess.check_output(["ldd", program], text=True))
        for path, source in [(f"/bin/{name}", program), *((each, each) for each in needed)]:
            with open(source, "rb") as file:
                entries[path] = entry(path[1:], file.read(), mode=0o755)
    return tuple(entries.values())


def c_libraries():
    """What conda's programs need of a system, beside `shell`."""
    (libc,) = [Path("/", info.name) for info, _ in shell() if "/libc.so" in info.name]
    found = [each for name in GLIBC for each in libc.parent.glob(f"lib{name}.so.[0-9]")]
    return [entry(str(each)[1:], each.read_bytes(), mode=0o755) for each in found]


def layer(entries):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w") as archive:
        for info, data in entries:
            archive.addfile(info, io.BytesIO(data))
    return out.getvalue()


def unpacked_shell(path):
    for info, data in shell():
        (path / info.name).parent.mkdir(parents=True, exist_ok=True)
        (path / info.name).write_bytes(data)
        (path / info.name).chmod(info.mode)
    return path


def digest_of(data):
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def write_image(path, *layers, env=(), architecture=ARCHITECTURE):
    """Writes an OCI layout, and returns its digest. A layer is a list of entries, or a tar file."""
    (path / "blobs/sha256").mkdir(parents=True, exist_ok=True)

    def blob(kind, data):
        data = data if isinstance(data, bytes) else json.dumps(data).encode()
        (path / "blobs" / digest_of(data).replace(":", "/")).write_bytes(data)
        return {"mediaType": f"{TYPE}.{kind}", "digest": digest_of(data), "size": len(data)}

    tars = [each if isinstance(each, bytes) else layer(each) for each in layers]
    config = {
        "architecture": architecture,
        "os": "linux",
        "config": {"Env": list(env)},
        "rootfs": {"type": "layers", "diff_ids": [digest_of(each) for each in tars]},
    }
    parts = {
        "schemaVersion": 2,
        "config": blob("config.v1+json", config),
        "layers": [blob("layer.v1.tar+gzip", gzip.compress(each, 1, mtime=0)) for each in tars],
    }
    manifest = blob("manifest.v1+json", parts)
    (path / "oci-layout").write_text('{"imageLayoutVersion": "1.0.0"}')
    (path / "index.json").write_text(json.dumps({"schemaVersion": 2, "manifests": [manifest]}))
    return manifest["digest"]


def copy_image(scratch, source, destination, *flags):
    skopeo = require(shutil.which("skopeo"), "skopeo")
    require(shutil.which("umoci"), "umoci")
    home = scratch.path / "skopeo"
    argv = [skopeo, "--insecure-policy", "copy", "-q", "--dest-tls-verify=false", *flags]
    env = {"PATH": os.environ["PATH"], "HOME": str(home), "XDG_RUNTIME_DIR": str(home)}
    env["_CONTAINERS_ROOTLESS_UID"] = "1"  # or root keeps a cache in /var/lib
    subprocess.run([*argv, source, destination], check=True, env=env)


class Registry:
    """Debian's docker-registry, on a free port of the loopback. `settings` join its config."""

    def __init__(self, scratch, http=None, **settings):
        program = shutil.which("docker-registry") or shutil.which("registry")
        if not program:  # a copy, since the checkout may be closed to the scratch's user
            require(UNPACKED_REGISTRY.exists(), "docker-registry")
            program = shutil.copy(UNPACKED_REGISTRY, scratch.path / "docker-registry")
        config = {
            "version": "0.1",
            "storage": {"filesystem": {"rootdirectory": str(scratch.home / "registry")}},
            "http": {"addr": "127.0.0.1:0"} | (http or {}),
        }
        path = scratch.write("registry.yml", json.dumps(config | settings))
        self.process = scratch.spawn(program, "serve", path)
        listening = r"listening on (127\.0\.0\.1:\d+)"
        wait_for(lambda: re.search(listening, self.process.log), "the registry to listen")
        self.host = re.search(listening, self.process.log)[1]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
