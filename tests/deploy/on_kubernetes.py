"""The manifests against a real API server. With no kubelet, the test plays a container by hand."""

import base64
import re
import shutil

import pytest

from support import ROOT, wait_for
from support.control_plane import ControlPlane
from support.gateway import READY

pytestmark = pytest.mark.timeout(600)
OURS = "--namespace=cellblock"
PODS = ["cellblock-0", "cellblock-1", "cellblock-2"]


@pytest.fixture(scope="module")
def cluster(scratch):
    cluster = ControlPlane(scratch)
    shutil.copytree(ROOT / "packaging/kubernetes", scratch.path / "manifests")
    cluster.kubectl("apply", "--kustomize=manifests", "--validate=strict", "--warnings-as-errors")
    cluster.kubectl("create", OURS, "secret", "generic", "cellblock", "--from-literal=token=secret")
    wait_for(lambda: names(cluster, "pods") == PODS, "the pods")
    return cluster


def names(cluster, *words):
    return [item["metadata"]["name"] for item in cluster.get(OURS, *words)["items"]]


def chosen_by(cluster, labels):
    return names(cluster, "pods", "--selector", ",".join(map("=".join, labels.items())))


class Container:
    """The build's gateway, with the arguments, variables and config that a kubelet would give."""

    def __init__(self, cluster, name):
        self.cluster = cluster
        self.pod = cluster.get(OURS, "pod", name)
        [self.spec] = self.pod["spec"]["containers"]
        self.env = {each["name"]: self._value(each["valueFrom"]) for each in self.spec["env"]}
        self.ports = {port["name"]: port["containerPort"] for port in self.spec["ports"]}

        top = cluster.scratch.path / name
        volumes = {volume["name"]: volume for volume in self.pod["spec"]["volumes"]}
        for mount in self.spec["volumeMounts"]:
            directory = top / mount["mountPath"].lstrip("/")
            directory.mkdir(parents=True)
            if source := volumes[mount["name"]].get("configMap"):
                for key, text in cluster.get(OURS, "configmap", source["name"])["data"].items():
                    (directory / key).write_text(text)
        self.arguments = [
            re.sub(r"\$\((\w+)\)", lambda name: self.env[name[1]], word).replace("=/", f"={top}/")
            for word in self.spec["args"]
        ]

    def _value(self, source):
        if field := source.get("fieldRef"):
            return self.pod["metadata"][field["fieldPath"].removeprefix("metadata.")]
        secret = self.cluster.get(OURS, "secret", source["secretKeyRef"]["name"])
        return base64.b64decode(secret["data"][source["secretKeyRef"]["key"]]).decode()

    def start(self):
        program = self.cluster.scratch.cellblock
        process = self.cluster.spawn(program, *self.arguments, env=self.env)
        process.wait_until(lambda: READY.match(process.stdout), "the gateway")
        return process

    def cellblock(self, *words):
        env = self.env | {"CELLBLOCK_URL": f"http://127.0.0.1:{self.ports['http']}"}
        return self.cluster.run(self.cluster.scratch.cellblock, *words, env=env).stdout

    def passes(self, probe):
        target = self.spec[probe]["httpGet"]
        url = f"http://127.0.0.1:{self.ports[target['port']]}{target['path']}"
        return self.cluster.run("curl", "--fail", url, status=None).popen.returncode == 0


def test_the_servers_are_isolated(cluster):
    interfaces = cluster.run("cat", "/proc/net/dev").stdout
    assert re.findall(r"^ *(\w+):", interfaces, re.MULTILINE) == ["lo"]
    assert cluster.scratch.uid != 0


def test_a_misspelt_field_would_be_refused(cluster):
    text = (ROOT / "packaging/kubernetes/statefulset.yaml").read_text()
    wrong = cluster.scratch.write("wrong.yaml", text.replace("procMount:", "procMounts:"))
    refusal = cluster.kubectl("apply", "--filename", wrong, "--validate=strict", status=1).log
    assert "unknown field" in refusal
    assert "procMounts" in refusal


def test_each_pod_has_a_volume_and_keeps_what_a_jail_needs(cluster):
    assert names(cluster, "persistentvolumeclaims") == [f"state-{name}" for name in PODS]
    # A server drops without a word the fields whose feature is off.
    pod = cluster.get(OURS, "pod", PODS[0])["spec"]
    assert pod["hostUsers"] is False
    assert pod["containers"][0]["securityContext"]["procMount"] == "Unmasked"


def test_the_pods_break_the_restricted_standard_only_for_their_jails(cluster):
    level = "pod-security.kubernetes.io/enforce=restricted"
    label = ["label", "namespace", "cellblock", level, "--overwrite", "--dry-run=server"]
    [broken] = re.findall(r"other pods\): (.*)", cluster.kubectl(*label).log)
    assert set(broken.split(", ")) == {"forbidden AppArmor profile", "procMount", "seccompProfile"}


def test_services_and_policies_choose_the_pods_and_their_port(cluster):
    [container] = cluster.get(OURS, "pod", PODS[0])["spec"]["containers"]
    [port] = container["ports"]
    for name in ("cellblock", "cellblock-nodes"):
        service = cluster.get(OURS, "service", name)["spec"]
        assert chosen_by(cluster, service["selector"]) == PODS
        assert [each["targetPort"] for each in service["ports"]] == [port["name"]]

    budget = cluster.get(OURS, "poddisruptionbudget", "cellblock")["spec"]
    assert chosen_by(cluster, budget["selector"]["matchLabels"]) == PODS

    policy = cluster.get(OURS, "networkpolicy", "cellblock")["spec"]
    assert chosen_by(cluster, policy["podSelector"]["matchLabels"]) == PODS
    for rule, side in ((policy["ingress"][0], "from"), (policy["egress"][0], "to")):
        assert chosen_by(cluster, rule[side][0]["podSelector"]["matchLabels"]) == PODS
        assert rule["ports"] == [{"protocol": "TCP", "port": port["containerPort"]}]


def test_a_pods_command_serves_passes_its_probes_and_drains(cluster):
    container = Container(cluster, PODS[1])
    nodes = f"{container.pod['spec']['subdomain']}.cellblock.svc.cluster.local"
    assert f"--peers=dns:{nodes}:{container.ports['http']}" in container.arguments
    with cluster.hosts.open("a") as hosts:
        hosts.write(f"127.0.0.1 {nodes}\n")

    gateway = container.start()
    assert all(map(container.passes, ["startupProbe", "readinessProbe", "livenessProbe"]))
    container.cellblock("exec", "--keep-session", "-c", "x = 42")
    [session] = container.cellblock("ps", "--quiet").split()

    hook = cluster.spawn(
        *container.spec["lifecycle"]["preStop"]["exec"]["command"], env=container.env
    )
    hook.wait_until(lambda: not container.passes("startupProbe"), "the drain to begin")
    assert all(map(container.passes, ["readinessProbe", "livenessProbe"]))
    assert container.cellblock("exec", "--session", session, "-c", "print(x)") == "42\n"
    assert hook.popen.poll() is None

    container.cellblock("stop", session)
    hook.finish()
    gateway.stop()
