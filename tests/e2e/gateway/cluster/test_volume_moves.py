"""A drain keeps sandboxes with their volumes."""

import pytest

from support import wait_for
from support.cluster import Cluster
from support.e2b import Sandbox, control

VOLUMES = [f"v{number}" for number in range(6)]


def create(cluster, names):
    mounts = [{"name": name, "path": f"/mnt/{name}"} for name in names]
    return Sandbox.create(cluster["b"], volumeMounts=mounts, timeout=600)


def drain(node):
    def finished():
        move = node.get("/v1/drain").expect(200).json["move"]
        return move["finished"] and move

    node.request("PUT", "/v1/drain", {"move": True}).expect(200)
    return wait_for(finished, "the moves")


def read(sandbox, name):
    return sandbox.get(f"/files?path=/mnt/{name}/note").expect(200).body.decode()


@pytest.mark.long
def test_linked_sandboxes_and_volumes_go_to_one_node(scratch):
    with Cluster(scratch, "abc") as cluster:
        for name in VOLUMES:
            cluster.alone("a").request("PUT", f"/v1/workspaces/{name}").expect(201)
            note = f"/v1/workspaces/{name}/files/note"
            cluster["b"].request("PUT", note, body=name.encode()).expect(201)
        parts = VOLUMES[3:][::-1], VOLUMES[:4]
        sandboxes = [create(cluster, names) for names in parts]
        sandboxes[0].execute("n = 7")
        control(cluster["b"]).post(f"/sandboxes/{sandboxes[1].id}/pause", {}).expect(204)

        # This one asks all the while, and must never find a volume missing.
        cluster["a"].request("PUT", "/v1/drain", {"move": True}).expect(200)
        while cluster.alone("a").get(f"/v1/sessions/{sandboxes[0].id}").status == 200:
            assert read(sandboxes[0], "v5") == "v5"
        assert drain(cluster["a"])["left"] == 0

        control(cluster["b"]).post(f"/sandboxes/{sandboxes[1].id}/connect", {}).expect(200)
        for sandbox, names in zip(sandboxes, parts, strict=True):
            assert [read(sandbox, name) for name in names] == names
        assert any(line.get("text") == "7" for line in sandboxes[0].execute("n"))


@pytest.mark.long
def test_a_sandbox_stays_with_a_volume_that_no_node_takes(scratch):
    with Cluster(scratch, "ab") as cluster:
        cluster.alone("a").request("PUT", "/v1/workspaces/v").expect(201)
        sandbox = create(cluster, ["v"])
        cluster.alone("b").request("PUT", "/v1/workspaces/v").expect(201)
        move = drain(cluster["a"])
        assert (move["moved"], move["left"]) == (0, 2)
        assert "admin/v stays" in move["trouble"]
        sandbox.post("/files?path=/mnt/v/note", body=b"here").expect(200)
