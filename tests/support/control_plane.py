"""Kubernetes' control plane, with no kubelet, as an ordinary user with only a loopback network."""

import json
import secrets
import shutil
import sys
from pathlib import Path

from .host import require

PROGRAMS = Path(sys.prefix).parent / "kubernetes/bin"
SERVER = "https://127.0.0.1:6443"

ISOLATE = """
ip link set lo up
mount --bind hosts /etc/hosts
[ ! -e /etc/resolv.conf ] || mount --bind resolv.conf /etc/resolv.conf
echo ready
exec sleep infinity
"""


class ControlPlane:
    """Its ports are fixed, because the network is its own."""

    def __init__(self, scratch):
        self.scratch = scratch
        self.hosts = scratch.write("hosts", "127.0.0.1 localhost\n")
        scratch.write("resolv.conf", "nameserver 127.0.0.1\n")
        holder = scratch.spawn(
            *("unshare", "--map-current-user", "--keep-caps", "--net", "--mount"),
            *("sh", "-ec", ISOLATE),
            cwd=scratch.path,
            env={"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"},
        )
        holder.wait_until(lambda: holder.stdout, "the network namespace")
        self._enter = ["nsenter", f"--target={holder.pid}", "--user", "--preserve-credentials"]
        self._enter += ["--net", "--mount", "--wd"]

        # The environment may be closed to the user.
        for name in ("etcd", "kube-apiserver", "kube-controller-manager", "kubectl"):
            require((PROGRAMS / name).exists(), f"{name}, from conda-forge")
            shutil.copy(PROGRAMS / name, scratch.path)
        self._start()

    def spawn(self, *argv, **options):
        return self.scratch.spawn(*self._enter, *argv, **options)

    def run(self, *argv, **options):
        return self.scratch.run(*self._enter, *argv, **options)

    def kubectl(self, *words, **options):
        return self.run("./kubectl", "--kubeconfig=kubeconfig", *words, **options)

    def get(self, *words):
        return json.loads(self.kubectl("get", "--output=json", *words).stdout)

    def _write_credentials(self):
        token = secrets.token_hex(16)
        self.scratch.write("tokens.csv", f"{token},admin,admin,system:masters\n")
        cluster = {"server": SERVER, "certificate-authority": "certificates/apiserver.crt"}
        config = {
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        self.scratch.write("kubeconfig", json.dumps(config))
        self.run("openssl", "genrsa", "-out", "accounts.key", "2048")

    def _start(self):
        self._write_credentials()
        self.spawn("./etcd", "--data-dir=etcd-data", "--unsafe-no-fsync")
        server = self.spawn(
            "./kube-apiserver",
            "--etcd-servers=http://127.0.0.1:2379",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",  # the others refuse a loopback address
            "--cert-dir=certificates",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--service-cluster-ip-range=10.96.0.0/24",
            f"--service-account-issuer={SERVER}",
            "--service-account-key-file=accounts.key",
            "--service-account-signing-key-file=accounts.key",
        )
        retry = ["--retry", "300", "--retry-delay", "1", "--retry-all-errors"]
        trust = ["--cacert", "certificates/apiserver.crt"]
        server.wait_until(lambda: "Serving securely" in server.log, "kube-apiserver")
        ready = self.run("curl", "-f", *retry, *trust, f"{SERVER}/readyz", status=None, timeout=400)
        assert ready.stdout == "ok", ready.log + server.log
        self.spawn(
            "./kube-controller-manager",
            "--kubeconfig=kubeconfig",
            "--controllers=serviceaccount,statefulset",
            "--leader-elect=false",
            "--secure-port=0",
        )
