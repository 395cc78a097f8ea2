"""An index of wheels and a conda channel, which the tests build, on loopback."""

import hashlib
import io
import json
import platform
import tarfile
import threading
import zipfile
from contextlib import suppress

from .host import TIMEOUT_S
from .loopback import ADDRESS, Origin

CONDA_SUBDIR = {"x86_64": "linux-64"}.get(platform.machine(), f"linux-{platform.machine()}")


def make_wheel(name, version, files, requires=()):
    info = f"{name}-{version}.dist-info"
    lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    lines += [f"Requires-Dist: {each}" for each in requires]
    files = {path.replace("INFO", info): text for path, text in files.items()} | {
        f"{info}/METADATA": "\n".join(lines) + "\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for path, text in files.items():
            archive.writestr(path, text)
    return f"{name}-{version}-py3-none-any.whl", data.getvalue()


def make_tar(files, compression):
    with tarfile.open(fileobj=(data := io.BytesIO()), mode=f"w:{compression}") as archive:
        for path, content in files.items():
            content = content.encode() if isinstance(content, str) else content
            entry = tarfile.TarInfo(path)
            entry.size, entry.mode, entry.mtime = len(content), 0o755, 1_700_000_000
            archive.addfile(entry, io.BytesIO(content))
    return data.getvalue()


class PackageIndex(Origin):
    request_queue_size = 256  # uv asks for fifty pages at once

    class Handler(Origin.Handler):
        def do_HEAD(self):
            self.send_response(200 if self.path in self.server.pages else 404)
            self.send_header("Content-Length", str(len(self.server.pages.get(self.path, b""))))
            self.end_headers()

        def do_GET(self):
            if held := self.server.held.get(self.path):
                self.server.requests.append(self.path)
                held.wait(TIMEOUT_S)
            with suppress(ConnectionError):  # its client was killed
                super().do_GET()

    def __init__(self):
        super().__init__()
        self.held = {}
        self.url = f"http://{ADDRESS}:{self.port}"
        self._conda = {}
        self._write_repodata()

    @property
    def profile(self):
        """Settings under which nothing is sent to any other host."""
        return {
            "indexes": {"pip": [f"{self.url}/simple"], "conda": [f"{self.url}/local"]},
            "network": {"allow_private": [ADDRESS]},
        }

    def _publish(self, file, data):
        page = f"/simple/{file.split('-')[0].replace('_', '-')}/"
        link = f'<a href="/{file}#sha256={hashlib.sha256(data).hexdigest()}">{file}</a>'
        self.pages[page] = self.pages.get(page, b"") + link.encode()
        self.pages[f"/{file}"] = data
        return f"/{file}"

    def wheel(self, name, version="1", files=None, requires=()):
        files = files or {f"{name}.py": f"VERSION = {version!r}"}
        return self._publish(*make_wheel(name, version, files, requires))

    def sdist(self, name, build_code):
        """`build_code` sets `source`, which becomes the package's module."""
        wheel, data = make_wheel(name, "1", {})
        backend = (
            "import shutil, zipfile\n"
            "def build_wheel(directory, config_settings=None, metadata_directory=None):\n"
            f"    exec({build_code!r}, found := {{}})\n"
            f"    with zipfile.ZipFile(shutil.copy({wheel!r}, directory), 'a') as archive:\n"
            f"        archive.writestr('{name}.py', found['source'])\n"
            f"    return {wheel!r}\n"
        )
        project = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
        files = {"pyproject.toml": project, "backend.py": backend, wheel: data}
        packed = make_tar({f"{name}-1/{path}": each for path, each in files.items()}, "gz")
        return self._publish(f"{name}-1.tar.gz", packed)

    def conda(self, name, version="1", files=None, depends=()):
        files = files or {f"share/{name}": version}
        record = {"name": name, "version": version, "build": "0", "build_number": 0}
        record |= {"depends": list(depends), "subdir": CONDA_SUBDIR}
        paths = [
            {"_path": path, "path_type": "hardlink", "size_in_bytes": len(text)}
            | {"sha256": hashlib.sha256(text.encode()).hexdigest()}
            for path, text in files.items()
        ]
        info = {
            "info/index.json": json.dumps(record),
            "info/paths.json": json.dumps({"paths": paths, "paths_version": 1}),
        }
        data, file = make_tar(info | files, "bz2"), f"{name}-{version}-0.tar.bz2"
        self.pages[f"/local/{CONDA_SUBDIR}/{file}"] = data
        self._conda[file] = record | {"sha256": hashlib.sha256(data).hexdigest(), "size": len(data)}
        self._write_repodata()

    def _write_repodata(self):
        for subdir, packages in (("noarch", {}), (CONDA_SUBDIR, self._conda)):
            repodata = {"info": {"subdir": subdir}, "packages": packages, "packages.conda": {}}
            self.pages[f"/local/{subdir}/repodata.json"] = json.dumps(repodata).encode()

    def hold(self, path):
        """Answers for `path` wait until the returned event is set."""
        self.held[path] = threading.Event()
        return self.held[path]

    def count(self, path):
        return self.requests.count(path)
