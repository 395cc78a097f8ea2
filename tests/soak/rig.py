"""One state directory and one address, served by one gateway after another."""

import contextlib
import http.client
import threading

import websocket

from support import Gateway
from support.gateway import STARTS_COLD
from support.http import Response
from support.layers import BULK_BYTES
from support.records import unchecked

CUT_OFF = (
    ConnectionError,
    FileNotFoundError,
    http.client.HTTPException,
    websocket.WebSocketException,
)

MAX_CONNECTIONS = 256
TOKENS = {name: f"the-token-of-{name}" for name in ("crowd", "greedy")}

# Left to itself, glibc keeps some 10 MiB of freed buffers at random, which would hide a slow leak.
ALLOCATOR = {"GLIBC_TUNABLES": "glibc.malloc.mmap_threshold=32768:glibc.malloc.trim_threshold=0"}
ONE_SPARE = {"pool": 1, "ready_jails": 0}  # or the idle gateway would hold more at some times


class Rig:
    """The address is a unix socket, which nobody else can take while no gateway holds it.

    Every cell and command adds its tag to the file `witness`, which neither the gateway, a fork
    nor a rollback touches. The profile "project" has a `cow` mount that is large enough for layers.
    """

    def __init__(self, scratch, disk=None):
        self.scratch = scratch
        self.disk = disk
        self._place = disk.path if disk else scratch.path
        self.project = scratch.write(self._place / "project/bulk", b"x" * BULK_BYTES).parent
        self.witness = scratch.write("witness/runs")
        self.gateways = []
        self.cut_offs = 0
        self._is_warm = False
        self._handover = threading.Lock()
        self._start()

    @property
    def gateway(self):
        return self.gateways[-1]

    def _config(self):
        mounts = [f"{self.witness.parent}:/witness:rw", f"{self.project}:/project:cow"]
        starts = ONE_SPARE if self._is_warm else {"warm": False}
        return (
            {
                "listen": f"unix:{self.scratch.path}/socket",
                "state_dir": self._place / "state",
                "keep_sessions": True,
                "linger_s": 300,
                "keepalive_s": 3600,  # so that a hang is a silence, and the client times out
                "audit": False,
                "max_connections": MAX_CONNECTIONS,
                "tokens": [{"name": name, "token": token} for name, token in TOKENS.items()],
                "profiles": {
                    "default": {"mounts": mounts[:1]} | starts,
                    "project": {"mounts": mounts, "warm": self._is_warm and not STARTS_COLD},
                },
            }
            | ({"disk_reserve_mb": 0} if self.disk else {})
        )

    def _start(self):
        token = {"CELLBLOCK_TOKEN": self.gateway.token} if self.gateways else {}
        self.gateways.append(Gateway(self.scratch, config=self._config(), env=ALLOCATOR | token))

    def set_warm(self, is_warm):
        """A gateway that is not warm has no template and no spare, so it should hold nothing."""
        self._is_warm = is_warm
        self.gateway.reload(self._config())

    @contextlib.contextmanager
    def vacancy(self, signal_number):
        """Ends the gateway, and starts the next one after the block."""
        with self._handover:
            assert self.gateway.process.popen.poll() is None, f"it has exited:\n{self.gateway.log}"
            self.gateway.process.popen.send_signal(signal_number)
            status = self.gateway.process.wait()
            assert status in (0, -signal_number), f"exited with {status}:\n{self.gateway.log}"
            yield
            self._start()

    def spawn_successor(self):
        """During a vacancy: the process of a gateway that has only just begun."""
        argv = self.gateway.process.popen.args
        env = {"CELLBLOCK_TOKEN": self.gateway.token}
        return self.scratch.spawn(*argv[argv.index("--") + 1 :], env=env)

    def _serving(self):
        with self._handover:
            return self.gateway

    def attempt(self, action):
        """Returns `action(gateway)`, or None if the end of that gateway cuts it off."""
        gateway = self._serving()
        try:
            return action(gateway)
        except CUT_OFF:
            if self._serving() is gateway:
                raise
            self.cut_offs += 1
            return None

    def persist(self, action):
        while (result := self.attempt(action)) is None:
            pass
        return result

    def ask(self, method, path, json=None, is_checked=True, **options):
        """Holding a long reply to the API's description would take too long."""

        def send(gateway):
            if is_checked:
                response = gateway.request(method, path, json, **options)
            else:
                with unchecked(gateway, method, path, json, **options) as reply:
                    response = Response(reply.status, reply.headers, reply.read())
            if response.status == 503:  # excused only in a gateway that is on its way out
                raise ConnectionError(response.body)
            return response

        return self.persist(send)

    def listing(self, path, key):
        items, query = [], ""
        while query is not None:
            page = self.ask("GET", path + query, is_checked=False).expect(200).json
            items += page[key]
            query = page["next"] and f"?after={page['next']}"
        return items

    def log_about(self, session_id):
        lines = []
        for process in self.scratch.processes:
            lines += [line for line in process.log.splitlines() if session_id in line]
        return "\n".join(lines)
