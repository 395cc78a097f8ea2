"""What a kernel does by itself is neither work nor a user's file."""

from support import wait_for
from support.languages import require_kernel
from support.v1 import Session

KERNELS = ["python3", "xpython", "ir", "deno", "bash"]


def test_every_kernel_comes_to_be_idle_and_leaves_no_files(polyglot):
    sessions = {}
    for name in map(require_kernel, KERNELS):
        sessions[name] = Session.create(polyglot, kernel=name, limits={"idle_s": 2})
        sessions[name].execute("1")

    def is_idle(session):
        return session.model["saved"] or f"[{session.id}] idle, but kept" in polyglot.log

    for name, session in sessions.items():
        with session:
            wait_for(lambda session=session: is_idle(session), name)
            home = polyglot.state_dir / "workspaces" / session.id
            assert {path.name for path in home.iterdir()} <= {".cache"}, name
