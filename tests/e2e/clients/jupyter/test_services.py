"""@jupyterlab/services, talking to the gateway with no jupyter_server between."""

import pytest


@pytest.mark.parametrize("scenario", ["specs", "kernels", "comms", "sessions", "server"])
def test_services(scenario, gateway, node):
    env = {"GATEWAY_URL": gateway.url, "GATEWAY_TOKEN": gateway.token, "SCENARIO": scenario}
    assert f"passed {scenario}" in node("services.cjs", **env).stdout
    assert gateway.delete("/v1/workspaces/jupyter").status in (204, 404)
