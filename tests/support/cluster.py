"""Several gateways on loopback that act as one."""

import hashlib
import secrets
from contextlib import ExitStack

from .gateway import Gateway
from .host import wait_for
from .http import Http


def tag_of(name):
    return hashlib.sha256(name.encode()).hexdigest()[:8]


def nodes_seen_by(http):
    """By name, or by address for one that has never answered."""
    nodes = http.get("/cluster/nodes").expect(200).json["nodes"]
    return {node["name"] or node["address"]: node for node in nodes}


def answering(http):
    return {name for name, node in nodes_seen_by(http).items() if node["answers"]}


class Cluster(ExitStack):
    """`cluster["a"]` is the node a. `config` is every node's, beneath that given to `start`."""

    def __init__(self, scratch, names="", config=None):
        super().__init__()
        self.scratch = scratch
        self.token = secrets.token_hex(24)
        self.file = scratch.write("nodes")
        self.nodes = {}
        self._config = config or {}
        for name in names:
            self.start(name)
        self.settle()

    def __getitem__(self, name):
        return self.nodes[name]

    def start(self, name, **config):
        """Starts a node, or starts it again on a new port, and lists it."""
        flags = ["--node", name, "--peers", f"file:{self.file}"]
        flags += ["--state-dir", self.scratch.path / f"node-{name}"]
        env = {"CELLBLOCK_TOKEN": self.token}
        node = Gateway(self.scratch, *flags, config=self._config | config, env=env)
        self.nodes[name] = self.enter_context(node)
        self.publish(each.host for each in self.nodes.values())
        return node

    def publish(self, addresses):
        self.scratch.write("nodes.new", "\n".join(addresses)).replace(self.file)

    def settle(self):
        wait_for(lambda: all(answering(node) == set(self.nodes) for node in self.nodes.values()))

    def alone(self, name):
        """A client whose requests that node serves itself, as if another had passed them to it."""
        client = Http(self[name].url, self.token)
        own_headers = client.headers
        client.headers = lambda more=None: own_headers(more) | {"Cellblock-Hop": tag_of(name)}
        return client

    def owner(self, any_id):
        [name] = [name for name in self.nodes if any_id.startswith(tag_of(name))]
        return name

    def other_than(self, name):
        return next(node for own, node in self.nodes.items() if own != name)
