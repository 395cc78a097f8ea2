"""MCP clients: the official Python one behind plain calls, and bare ones that hide nothing."""

import json
import subprocess
from contextlib import asynccontextmanager, contextmanager
from functools import partial

import httpx
from anyio.from_thread import start_blocking_portal
from mcp import ClientSession, StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from .gateway import with_starts
from .host import TIMEOUT_S
from .process import SANITIZER_REPORT

STATELESS = "2026-07-28"
META = {
    "io.modelcontextprotocol/protocolVersion": STATELESS,
    "io.modelcontextprotocol/clientCapabilities": {},
}


def config_file(scratch, config=None):
    """With the cheap starts that a test's gateway has."""
    return scratch.write("mcp.json", json.dumps(with_starts(config, as_shipped=False)))


def text_of(result):
    return result.content[0].text


class Agent:
    """The official client. `agent.list_tools()` and the like are its session's own methods."""

    def __init__(self, portal, session):
        self._portal = portal
        self._session = session
        self.server = self.initialize()

    def __getattr__(self, name):
        return lambda *args, **options: self.start(name, *args, **options).result(TIMEOUT_S)

    def start(self, name, *args, **options):
        """Returns a future."""
        return self._portal.start_task_soon(partial(getattr(self._session, name), *args, **options))

    def call(self, tool, **arguments):
        return self.call_tool(tool, arguments)

    def ok(self, tool, **arguments):
        result = self.call(tool, **arguments)
        assert not result.isError, text_of(result)
        return text_of(result)

    def fails(self, tool, **arguments):
        result = self.call(tool, **arguments)
        assert result.isError, text_of(result)
        return text_of(result)

    def run(self, code, **arguments):
        return self.ok("run_code", code=code, **arguments)


@contextmanager
def connect(transport):
    @asynccontextmanager
    async def session():
        async with transport as streams, ClientSession(*streams[:2]) as opened:
            yield opened

    with start_blocking_portal() as portal, portal.wrap_async_context_manager(session()) as opened:
        yield Agent(portal, opened)


def agent_over_http(gateway, query="", token=None):
    @asynccontextmanager
    async def transport():
        headers = {"Authorization": f"Bearer {token or gateway.token}"}
        async with (
            httpx.AsyncClient(headers=headers, timeout=TIMEOUT_S, trust_env=False) as client,
            streamable_http_client(f"{gateway.url}/mcp{query}", http_client=client) as streams,
        ):
            yield streams

    return connect(transport())


@contextmanager
def agent_over_stdio(scratch, *flags, config=None):
    flags = ["--config", config_file(scratch, config), *flags]
    log = scratch.write("mcp.log")
    server = StdioServerParameters(
        command=str(scratch.cellblock), args=["mcp", *map(str, flags)], env=scratch.env
    )
    with log.open("w") as errors, connect(stdio_client(server, errors)) as agent:
        yield agent
    assert not SANITIZER_REPORT.search(log.read_text()), log.read_text()


def request(method, params=None, id=1):
    return {"jsonrpc": "2.0", "id": id, "method": method, "params": params or {}}


def tool_call(tool, request_id=1, meta=None, **arguments):
    params = {"name": tool, "arguments": arguments, "_meta": meta or {}}
    return request("tools/call", params, request_id)


def cancellation(id):
    return {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": id}}


class Pipe:
    """`cellblock mcp`, spoken to a line at a time. Leaving the block checks its exit."""

    def __init__(self, scratch):
        flags = ["--config", config_file(scratch)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = scratch.spawn(scratch.cellblock, "mcp", *flags, **pipes)
        self.input, self.output = self.process.popen.stdin, self.process.popen.stdout

    def send(self, message):
        self.input.write(message if isinstance(message, bytes) else json.dumps(message).encode())
        self.input.write(b"\n")
        self.input.flush()

    def receive(self):
        return json.loads(self.output.readline())

    def ask(self, message):
        self.send(message)
        return self.receive()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.input.close()
        self.output.close()
        self.process.finish()
