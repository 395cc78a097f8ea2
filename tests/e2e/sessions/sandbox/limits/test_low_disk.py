"""Files that were there before are no reason to kill a kernel."""

from support import wait_for
from support.v1 import Session


def test_adoption_below_the_reserve_kills_only_a_session_that_grows(serve):
    first = serve()
    session = Session.create(first)
    session.value("with open('a', 'wb') as file: file.write(bytes(3 << 20))")
    first.crash()

    second = serve("--state-dir", first.state_dir, config={"disk_reserve_mb": 1 << 30})
    session = Session(second, session.id)
    wait_for(lambda: session.model["usage"]["disk_mb"] == 3, "its workspace to be measured")
    assert "killing" not in second.log
    assert session.model["kernels"][0]["last_death"] is None

    (second.state_dir / "workspaces" / session.id / "b").write_bytes(bytes(3 << 20))
    wait_for(lambda: session.get("/variables") and "killing its processes" in second.log)
