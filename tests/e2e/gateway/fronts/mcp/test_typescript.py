import pytest

from support.mcp import config_file


@pytest.mark.parametrize("revision", ["2025-11-25", "2026-07-28"])
@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_the_official_typescript_client(node, scratch, gateway, transport, revision):
    target = {"CELLBLOCK": scratch.cellblock, "CONFIG": config_file(scratch)}
    if transport == "http":
        target = {"MCP_URL": f"{gateway.url}/mcp?name=typescript", "TOKEN": gateway.token}
    node("client.cjs", REVISION=revision, **target)
