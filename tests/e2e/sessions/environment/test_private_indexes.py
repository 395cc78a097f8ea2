"""An index that wants a password, which the proxy adds."""

import base64
import secrets
import shutil

import pytest

from support import KERNEL_ENV, require
from support.api_host import make_certificate, use_tls
from support.loopback import ADDRESS
from support.package_index import PackageIndex
from support.v1 import Session

PASSWORD = secrets.token_hex(12)
LOGIN = base64.b64encode(f"ada:{PASSWORD}".encode()).decode()

# Fails the build if the password is in its variables or among its files.
SEARCH = f"""
import os, pathlib
texts = [str(os.environ), pathlib.Path("/run/cellblock-packages/recipe.json").read_text()]
assert not any({PASSWORD[::-1]!r}[::-1] in text for text in texts)
source = ""
"""


class PrivateIndex(PackageIndex):
    class Handler(PackageIndex.Handler):
        def parse_request(self):
            if not super().parse_request():
                return False
            is_known = self.headers["Authorization"] == f"Basic {LOGIN}"
            if not is_known:
                self.send_error(401)
            return is_known


@pytest.mark.parametrize("kind", ["pip", pytest.param("conda", marks=pytest.mark.long)])
def test_a_build_uses_a_password_that_it_cannot_read(scratch, serve, kind):
    for tool in ("uv", "micromamba"):
        require((KERNEL_ENV / "bin" / tool).exists() or shutil.which(tool), tool)
    certificate = make_certificate(scratch.path)
    with use_tls(PrivateIndex(), certificate) as index:
        index.sdist("closed", SEARCH)
        index.conda("closed")
        url = f"https://ada:{PASSWORD}@{ADDRESS}:{index.port}"
        profile = {
            "indexes": {"pip": [f"{url}/simple"], "conda": [f"{url}/local"]},
            "network": {"allow_private": [ADDRESS], "ca_file": certificate[0]},
        }
        gateway = serve(config={"profiles": {"default": profile}})
        with Session.create(gateway, packages={kind: ["closed"]}) as session:
            assert session.model["secrets"] == {}
            assert index.requests
    assert PASSWORD not in gateway.log
    for path in filter(lambda each: each.is_file(), gateway.state_dir.rglob("*")):
        assert PASSWORD.encode() not in path.read_bytes(), path
