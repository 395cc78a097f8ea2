"""However a request is repeated, by a client or by a node, it runs once at most."""

import json
from contextlib import ExitStack, closing

import pytest

from support import wait_for
from support.cluster import Cluster, answering
from support.limits import on_altered_host


def counting(scratch):
    """A config whose sessions can count their runs in a file, and that file."""
    runs = scratch.write("shared/runs")
    runs.parent.chmod(0o777)
    runs.chmod(0o666)
    return {"profiles": {"default": {"mounts": [f"{runs.parent}:/shared:rw"]}}}, runs


COUNT = "print('ran', file=open('/shared/runs', 'a'), flush=True)"


def test_a_lost_nodes_key_is_refused_and_a_new_one_is_not(scratch):
    config, runs = counting(scratch)
    with Cluster(scratch, "abc", config | {"peer_grace_s": 0}) as cluster:

        def execute(node, key):
            headers = {"Idempotency-Key": key}
            return cluster[node].post("/v1/execute", {"code": COUNT}, headers=headers)

        first = execute("a", "first").expect(200).json
        owner = cluster.owner(first["id"])
        entry, witness = sorted(set("abc") - {owner})
        cluster[owner].stop()
        cluster[witness].stop()
        cluster.start(witness)
        for node in (entry, witness):
            wait_for(lambda node=node: answering(cluster[node]) == {entry, witness})

        refusal = execute(witness, "first").expect(503)
        assert refusal.json["reason"] == "node_unavailable"
        assert runs.read_text() == "ran\n"
        execute(entry, "second").expect(200)

        # Alone, a node cannot know what the other two have been asked.
        cluster[witness].stop()
        execute(entry, "third").expect(503)

        cluster.start(owner)
        wait_for(lambda: owner in answering(cluster[entry]))
        assert execute(entry, "first").expect(200).json["id"] == first["id"]
        assert runs.read_text() == "ran\nran\n"


def test_requests_that_race_with_one_key_make_one_session(scratch):
    """The first fills its node, which must not send the others elsewhere."""
    with Cluster(scratch, "ab", {"max_sessions": 1}) as cluster, ExitStack() as stack:
        connections = []
        for node in [cluster["a"], cluster["b"]] * 3:
            connections.append(stack.enter_context(closing(node.connection())))
            headers = node.headers({"Idempotency-Key": "raced"})
            connections[-1].request("POST", "/v1/sessions", "{}", headers)
        assert len({json.load(each.getresponse())["id"] for each in connections}) == 1
        assert len(cluster["a"].get("/v1/sessions").json["sessions"]) == 1


@pytest.mark.parametrize("user", ["root"])
def test_a_cell_whose_result_finds_no_room_is_not_run_on_the_next_node(scratch):
    config, runs = counting(scratch)
    for name in "ab":
        (scratch.path / f"node-{name}").mkdir()
    disks = [f"mount -t tmpfs -o size=16m,mode=700 disk {scratch.path}/node-{n}" for n in "ab"]
    on_altered_host(scratch, " && ".join(disks))
    fill = "import os; os.system('cat /dev/zero > filler'); print('x' * 3_000_000)"

    with Cluster(scratch, "ab", config | {"disk_reserve_mb": 0}) as cluster:
        reply = cluster["a"].post("/v1/execute", {"code": f"{COUNT}; {fill}"}).expect(503)
        assert "the cell ran" in reply.json["message"]
        assert runs.read_text() == "ran\n"
        assert "Retry-After" not in reply.headers
