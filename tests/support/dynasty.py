"""Gateways that follow one another, and a way to come between them and a shim."""

import contextlib
import json
import socket
import sqlite3
import struct
import threading
from dataclasses import dataclass, field

import psutil

from .host import wait_for
from .v1 import Session

# A test moves a cell on by making files in its workspace, which needs no gateway.
CUES = """
import os, time
def cue(name):
    open(name + '.reached', 'w').close()
    while not os.path.exists(name):
        time.sleep(0.01)
"""


class Dynasty:
    """They share a state directory, an address and a token, so `first` is a client of each."""

    def __init__(self, serve, **config):
        self._serve = serve
        self.config = config
        self.gateway = self.first = serve(config=config)
        self.state_dir = self.first.state_dir

    def end(self):
        if self.config.get("keep_sessions"):
            self.gateway.leave()
        else:
            self.gateway.crash()

    def begin(self, **changes):
        self.config = self.config | changes
        flags = ("--state-dir", self.state_dir, "--listen", self.first.host)
        env = {"CELLBLOCK_TOKEN": self.first.token}
        self.gateway = self._serve(*flags, config=self.config, env=env)

    def succeed(self, **changes):
        self.end()
        self.begin(**changes)

    def session(self, **body):
        """A new session, whose kernel has `cue`."""
        session = Session.create(self.first, **body)
        session.value(CUES)
        return session

    def workspace(self, session):
        return self.state_dir / "workspaces" / session.id

    def reach(self, session, cue):
        wait_for((self.workspace(session) / f"{cue}.reached").exists, f"the cue {cue}")

    def give(self, session, cue):
        (self.workspace(session) / cue).touch()

    def members(self, name=None):
        """The processes that any of the gateways started."""
        processes = [each for each in self.first.scratch.processes if each.name == "cellblock"]
        return [member for each in processes for member in each.family(name)]

    def shim(self, session):
        """Its process, or None."""
        for shim in self.members("cellblock-shim"):
            with contextlib.suppress(psutil.NoSuchProcess):
                if session.id in shim.cmdline():
                    return shim
        return None

    def rewrite_store(self, sql, *values):
        with contextlib.closing(sqlite3.connect(self.state_dir / "store.db")) as store, store:
            assert store.execute(sql, values).rowcount > 0

    @contextlib.contextmanager
    def intercepting(self, session, *, requests=None, events=None):
        """A gateway that adopts `session` meanwhile has its frames rewritten by `pass_frames`."""
        path = self.state_dir / f"run/{session.id}.sock"
        real = path.rename(self.first.scratch.path / "shim.sock")
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(str(decoy := real.with_name("decoy.sock")))
            listener.listen()
            decoy.rename(path)
            relay = threading.Thread(
                target=relay_one, args=(listener, real, requests, events), daemon=True
            )
            relay.start()
            yield
        if path.exists():
            real.rename(path)

    def close(self):
        """Stops the gateway with its sessions, and checks that nothing of any is left."""
        if self.config.get("keep_sessions"):
            self.succeed(keep_sessions=False)
        self.gateway.stop()
        wait_for(lambda: not self.members(), "every process to end")
        assert not list(self.state_dir.glob("run/*"))
        assert not list(self.state_dir.glob("checkpoints/*"))


HEADER = struct.Struct("=IHHIIQQ")


@dataclass
class Frame:
    """As in protocol/ipc/link.h, without descriptors."""

    type: int
    target: int = 0
    argument: int = 0
    number: int = 0
    client: int = 0
    body: bytes = field(default=b"", repr=False)

    def with_keys(self, **keys):
        self.body = json.dumps(json.loads(self.body) | keys).encode()
        return self

    def __bytes__(self):
        numbers = (self.target, self.argument, self.number, self.client)
        return HEADER.pack(len(self.body), self.type, 0, *numbers) + self.body


def pass_frames(source, sink, rewrite):
    """`rewrite`, if there is one, returns the frames to send in place of each."""
    with contextlib.suppress(OSError, struct.error), source.makefile("rb") as reader:
        while True:
            length, kind, _, *numbers = HEADER.unpack(reader.read(HEADER.size))
            frame = Frame(kind, *numbers, reader.read(length))
            sink.sendall(b"".join(map(bytes, rewrite(frame) if rewrite else [frame])))
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)


def relay_one(listener, path, requests, events):
    with listener.accept()[0] as gateway, socket.socket(socket.AF_UNIX) as shim:
        shim.connect(str(path))
        back = threading.Thread(target=pass_frames, args=(shim, gateway, events), daemon=True)
        back.start()
        pass_frames(gateway, shim, requests)
        back.join()
