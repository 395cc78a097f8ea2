import pytest


@pytest.mark.parametrize("revision", ["2025-11-25", "2026-07-28"])
@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_the_official_typescript_client(node, scratch, gateway, transport, revision):
    target = {"CELLBLOCK": scratch.cellblock}
    if transport == "http":
        target = {"MCP_URL": f"{gateway.url}/mcp?name=typescript", "TOKEN": gateway.token}
    node("client.cjs", REVISION=revision, **target)
