"""One token's file work, however slow or plentiful, holds up neither the loop nor another token."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

from support import wait_for
from support.files import Files, refused
from support.http import Http
from support.tracer import stuck_in
from support.trees import workspace_of
from support.v1 import Session

CONFIG = {"tokens": [{"name": "other", "token": "other-token"}]}
SHARE = 512


def shelf_of(client):
    client.request("PUT", "/v1/workspaces/w").expect(201)
    return Files(client, "/v1/workspaces/w")


def test_one_token_leaves_places_for_anothers_transfers(serve):
    gateway = serve(config=CONFIG)
    greedy, modest = shelf_of(gateway), shelf_of(Http(gateway.url, "other-token"))
    headers = {"Content-Length": "1", "Expect": "100-continue"}

    with ExitStack() as stack:
        for number in range(SHARE):
            upload = stack.enter_context(closing(greedy.begin("PUT", str(number), headers)))
            assert upload.sock.recv(100).startswith(b"HTTP/1.1 100")
        refused(greedy.get(), 503, "this token's share")
        modest.put("file", b"data").expect(201)
        assert modest.read("file") == b"data"
    wait_for(lambda: greedy.get().status == 200)


@pytest.mark.parametrize("user", ["root"])
def test_uploads_and_copies_that_wait_for_the_disk_hold_up_nobody_else(serve):
    gateway = serve(config=CONFIG)
    other = Session.create(Http(gateway.url, "other-token"))
    other.files.put("file", b"data").expect(201)
    sessions = [Session.create(gateway) for _ in range(2)]
    for session in sessions:
        session.files.put("slow", b"data").expect(201)

    # The last thing that an upload does is to sync its directory.
    homes = [workspace_of(session) for session in sessions]
    with ThreadPoolExecutor(40) as pool:
        with stuck_in(gateway, "fsync", homes[0]):
            uploads = [pool.submit(sessions[0].files.put, f"{n}.up", b"") for n in range(40)]
            wait_for(lambda: len(list(homes[0].glob("*.up"))) > 0)
            assert sessions[0].value("1 + 1") == other.value("1 + 1") == 2
            other.files.put("file", b"more").expect(200)
            assert other.files.read("file") == b"more"
            assert not any(each.done() for each in uploads)
        assert {each.result().status for each in uploads} == {201}

        with stuck_in(gateway, "copy_file_range", *(home / "slow" for home in homes)):
            copies = [pool.submit(each.post, "/checkpoints", {"name": "a"}) for each in sessions]
            wait_for(lambda: len(list(gateway.state_dir.glob("checkpoints/*/slow"))) == 2)
            other.post("/checkpoints", {"name": "a"}).expect(201)
            other.roll_back("a")
            assert other.fork().files.read("file") == b"more"
            assert not any(each.done() for each in copies)
        assert {each.result().status for each in copies} == {201}
