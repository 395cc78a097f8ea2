"""Nothing leaves a jail but through the proxy, and only for hosts that are allowed."""

import os
import signal

from support.loopback import ADDRESS


def start(lab, profile, hosts=None):
    env = {"KERNEL_PROFILE": profile} | ({"KERNEL_ALLOW_HOSTS": hosts} if hosts else {})
    return lab.gateway.start_kernel(env=env)


def session_of(kernel):
    return kernel.model["cellblock"]["session_id"]


def test_there_is_no_direct_way_out(lab):
    for probe in (
        ("connect_tcp", ADDRESS, lab.origin.port),
        ("connect_tcp", "127.0.0.1", lab.gateway.port),
        ("send_udp", ADDRESS, lab.name_server.port),
    ):
        assert lab.outside(*probe) == "done"
        assert lab.inside(*probe) == "ECONNREFUSED"
    interfaces = lab.inside("read", "/proc/net/dev").splitlines()[2:]
    assert "lo" in [line.split(":")[0].strip() for line in interfaces]
    assert lab.inside("read", "/proc/net/route").splitlines()[1:] == []


def test_a_refusal_names_the_host_and_is_logged(lab):
    host = f"closed.example.test:{lab.origin.port}"
    status, text = lab.inside("fetch", f"http://{host}/")
    assert status == 403
    assert host in text
    assert host in lab.inside("fetch", f"https://{host}/")
    assert "closed.example.test" not in lab.name_server.names

    record = lab.audit(event="egress", host="closed.example.test")[0]
    assert (record["verdict"], record["session"]) == ("refused", session_of(lab.kernel))


def test_a_session_reaches_the_hosts_that_it_asked_for(lab):
    port = lab.origin.port
    with start(lab, "asking", f"a.example.test:{port}, b.example.test:{port}") as kernel:
        assert lab.inside("fetch", f"http://b.example.test:{port}/", kernel=kernel) == [
            200,
            "hello",
        ]
        for host in (f"c.example.test:{port}", f"{ADDRESS}:{port}"):
            assert lab.inside("fetch", f"http://{host}/", kernel=kernel)[0] == 403
        assert lab.inside("fetch", f"http://b.example.test:{port}/")[0] == 403

        record = lab.audit(event="egress", session=session_of(kernel), verdict="allowed")[0]
        assert (record["host"], record["address"]) == ("b.example.test", ADDRESS)


def test_an_allowed_name_cannot_lead_to_a_private_address(lab):
    with start(lab, "public") as kernel:
        url = f"http://inner.example.test:{lab.origin.port}/private"
        status, text = lab.inside("fetch", url, kernel=kernel)
    assert status == 403
    assert "allow_private" in text
    assert "inner.example.test" in lab.name_server.names
    assert "/private" not in lab.origin.requests


def test_a_session_cannot_ask_for_more_than_its_profile_permits(one_lab):
    for profile, hosts, status in (
        ("default", f"a.example.test:{one_lab.origin.port}", 403),
        ("asking", "*", 403),
        ("asking", "http://a.example.test/", 400),
    ):
        env = {"KERNEL_PROFILE": profile, "KERNEL_ALLOW_HOSTS": hosts}
        answer = one_lab.gateway.post("/api/kernels", {"env": env}).expect(status)
        assert hosts in answer.json["message"]


def test_the_proxy_starts_on_demand_and_again_if_it_dies(one_lab):
    def proxies():
        return {each.pid for each in one_lab.gateway.process.family("cellblock-proxy")}

    host = f"a.example.test:{one_lab.origin.port}"
    others = proxies()
    with start(one_lab, "asking", host) as kernel:
        assert proxies() <= others
        assert one_lab.inside("fetch", f"http://{host}/", kernel=kernel)[0] == 200
        [proxy] = proxies() - others
        os.kill(proxy, signal.SIGKILL)
        assert one_lab.inside("fetch", f"http://{host}/", kernel=kernel)[0] == 200


TUNNEL = """
import http.client, select
tunnel = http.client.HTTPConnection("127.0.0.1", 3128)
tunnel.set_tunnel({host!r})
def ask():
    tunnel.request("GET", "/")
    return tunnel.getresponse().read()
"""


def test_new_rules_are_in_force_by_the_time_of_the_answer(lab):
    host = f"a.example.test:{lab.origin.port}"
    with start(lab, "asking") as kernel:
        path = f"/v1/sessions/{session_of(kernel)}/network"
        assert lab.gateway.get(path).expect(200).json == {"allow": []}
        assert lab.inside("fetch", f"http://{host}/", kernel=kernel)[0] == 403

        answer = lab.gateway.request("PUT", path, {"allow": [host.upper()]}).expect(200)
        assert answer.json == lab.gateway.get(path).json == {"allow": [host]}
        assert kernel.execute(TUNNEL.format(host=host) + "ask()").result == "b'hello'"
        assert kernel.execute("ask()").result == "b'hello'"

        lab.gateway.request("PUT", path, {"allow": []}).expect(200)
        assert kernel.execute("select.select([tunnel.sock], [], [], 0)[0] != []").result == "True"
        assert kernel.execute("ask()").status == "error"
        assert lab.inside("fetch", f"http://{host}/", kernel=kernel)[0] == 403
        assert lab.audit(event="network_change", session=session_of(kernel), allow=[host])


def test_bad_rules_and_strangers_change_nothing(one_lab):
    path = f"/v1/sessions/{session_of(one_lab.kernel)}/network"
    for body, status in (({}, 400), ({"allow": [], "deny": []}, 400), ({"allow": ["*"]}, 403)):
        one_lab.gateway.request("PUT", path, body).expect(status)
    one_lab.client("alice").get(path).expect(404)
    one_lab.client("alice").request("PUT", path, {"allow": []}).expect(404)
    assert one_lab.gateway.request("PUT", path, {"allow": []}).expect(200).json == {"allow": []}
