"""Nomad agents, as an ordinary user, on a network that has only loopback."""

import json
import shutil
import socket
import sys
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from .host import ROOT, TIMEOUT_S, require, wait_for

PROGRAMS = Path(sys.prefix).parent / "cluster/bin"

# Whatever is not named stays off: the clouds' metadata services, Consul, Vault, cgroups, Docker.
FINGERPRINTS = "arch,cpu,host,memory,network,nomad,signal,storage"
DRIVERS = "raw_exec"


def require_isolation():
    interfaces = [name for _, name in socket.if_nameindex()]
    assert interfaces == ["lo"], f"this network has {interfaces}: use `make test-cluster`"


def unroutable_packets():
    """How often anything in this network has tried to reach an address beyond it."""
    names, values = (line.split() for line in Path("/proc/net/snmp").read_text().splitlines()[:2])
    count = int(values[names.index("OutNoRoutes")])
    if (ipv6 := Path("/proc/net/snmp6")).exists():
        count += int(dict(map(str.split, ipv6.read_text().splitlines()))["Ip6OutNoRoutes"])
    return count


class Nomad:
    """A client for each name. The first is also the server, and the proxy's machine.

    Its ports are fixed, because the network is its own.
    """

    def __init__(self, scratch, names):
        require_isolation()
        assert scratch.uid != 0, "as root, Nomad would make cgroups"
        self.url = "http://127.0.0.1:4646"
        self.scratch = scratch

        # The environment and the checkout may be closed to the user.
        for name in ("nomad", "traefik"):
            require((PROGRAMS / name).exists(), f"{name}, from conda-forge")
            shutil.copy(PROGRAMS / name, scratch.path)
        shutil.copytree(ROOT / "packaging/nomad", scratch.path / "jobs")

        self.agents = [self._start(index, name) for index, name in enumerate(names)]
        self.agents[0].wait_until(lambda: self._count_ready() == len(names), "Nomad's clients")

    def _start(self, index, name):
        is_first = index == 0
        ports = {"http": 4646 + 10 * index, "rpc": 4647 + 10 * index, "serf": 4648 + 10 * index}
        config = {
            "name": name,
            "data_dir": str(self.scratch.path / name / "nomad"),
            "log_level": "DEBUG",
            "bind_addr": "127.0.0.1",
            "advertise": dict.fromkeys(ports, "127.0.0.1"),
            "ports": ports,
            "disable_update_check": True,
            "disable_anonymous_signature": True,
            "telemetry": {"publish_allocation_metrics": False, "publish_node_metrics": False},
            "consul": dict.fromkeys(
                ["auto_advertise", "server_auto_join", "client_auto_join"], False
            ),
            "server": {"enabled": is_first, "bootstrap_expect": int(is_first)},
            "client": {
                "enabled": True,
                "servers": ["127.0.0.1:4647"],
                "network_interface": "lo",
                "cpu_total_compute": 2000,
                "memory_total_mb": 16384,
                "min_dynamic_port": 20000 + 1000 * index,
                "max_dynamic_port": 20999 + 1000 * index,
                "meta": {"cellblock": "true", "cellblock_proxy": str(is_first).lower()},
                "options": {"fingerprint.allowlist": FINGERPRINTS, "driver.allowlist": DRIVERS},
            },
            "plugin": {"raw_exec": {"config": {"enabled": True, "no_cgroups": True}}},
        }
        file = self.scratch.write(f"{name}/agent.json", json.dumps(config))
        return self.scratch.spawn(self.scratch.path / "nomad", "agent", "-config", file)

    def _count_ready(self):
        try:
            return sum(node["Status"] == "ready" for node in self.get("/v1/nodes"))
        except OSError:
            return 0

    def get(self, path):
        with build_opener(ProxyHandler({})).open(self.url + path, timeout=TIMEOUT_S) as reply:
            return json.load(reply)

    def command(self, *words):
        env = {"NOMAD_ADDR": self.url, "CHECKPOINT_DISABLE": "1"}
        return self.scratch.run(self.scratch.path / "nomad", *words, env=env)

    def run_job(self, name, **variables):
        flags = [f"-var={key}={value}" for key, value in variables.items()]
        self.command("job", "run", "-detach", *flags, self.scratch.path / f"jobs/{name}.nomad.hcl")

    def running(self, job):
        """Its allocations by the client's name."""
        return {
            each["NodeName"]: each
            for each in self.get(f"/v1/job/{job}/allocations")
            if each["ClientStatus"] == "running" and each["DesiredStatus"] == "run"
        }

    def stop_job(self, job):
        self.command("job", "stop", "-detach", job)

        def is_over():
            allocations = self.get(f"/v1/job/{job}/allocations")
            return all(each["ClientStatus"] not in ("pending", "running") for each in allocations)

        wait_for(is_over, f"{job} to stop")

    def task_logs(self):
        files = sorted(self.scratch.path.glob("*/nomad/alloc/*/alloc/logs/*.std*.[0-9]"))
        return "\n".join(f"{file}:\n{file.read_text(errors='replace')}" for file in files)
