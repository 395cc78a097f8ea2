"""MCP's `run_code` and `POST /execute`, on one kernel."""

from contextlib import ExitStack, contextmanager

from support.v1 import Session

from .execute import HttpClient
from .routes import KERNEL

HEADERS = {"Accept": "application/json, text/event-stream", "MCP-Protocol-Version": "2025-11-25"}


class McpClient(HttpClient):
    def run_code(self, code):
        params = {"name": "run_code", "arguments": {"code": code}}
        message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        return self.post(message)["result"]

    def execute(self, code):
        return self.run_code(code)["content"][0]["text"]


@contextmanager
def open_both_fronts(gateway):
    """MCP names no session, so each of its calls also looks up the default one."""
    with ExitStack() as stack:

        def connect():
            return stack.enter_context(stack.enter_context(gateway.socket()).makefile("rwb"))

        mcp = McpClient(gateway, f"/mcp?name=bench&kernel={KERNEL}", connect(), HEADERS)
        with Session(gateway, mcp.run_code("")["structuredContent"]["session"]) as session:
            yield {"mcp": mcp, "v1": HttpClient(gateway, f"{session.path}/execute", connect())}
