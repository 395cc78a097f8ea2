"""A Jupyter client picks its profile, workspace or session, as far as its token allows."""

import json

import pytest

from cellblock import Client, NotFound
from support import Gateway, Http, Kernel, Scratch, wait_for

TOKENS = [
    {"name": "ada", "token": "the-token-of-ada"},
    {"name": "bob", "token": "the-token-of-bob", "profiles": ["default"]},
]


@pytest.fixture(scope="module")
def team():
    with Scratch() as scratch, Gateway(scratch, config={"tokens": TOKENS}) as gateway:
        yield gateway


@pytest.fixture(scope="module")
def adas_session(team):
    with v1(team, "ada").create_session(workspace="project") as session:
        session.execute("secret = 42; open('ada.txt', 'w').close()").check()
        yield session


def v1(team, name):
    return Client(team.url, f"the-token-of-{name}")


def jupyter(team, name):
    return Http(team.url, f"the-token-of-{name}")


def audited(team, session_id, event):
    records = map(json.loads, (team.state_dir / "audit.log").read_text().split("\n")[:-1])
    return [r for r in records if (r.get("session"), r["event"]) == (session_id, event)]


@pytest.mark.parametrize(
    ("name", "env", "status", "cause"),
    [
        ("bob", {"KERNEL_SESSION_ID": ...}, 404, "KERNEL_SESSION_ID"),
        ("bob", {"KERNEL_PROFILE": "strict"}, 403, "strict"),
        ("bob", {"KERNEL_WORKSPACE": "../ada/project"}, 400, "workspace"),
        ("ada", {"KERNEL_SESSION_ID": "none"}, 404, "KERNEL_SESSION_ID"),
        ("ada", {"KERNEL_SESSION_ID": ..., "KERNEL_PROFILE": "strict"}, 400, "has default"),
        ("ada", {"KERNEL_SESSION_ID": ..., "KERNEL_WORKSPACE": "other"}, 400, "has project"),
    ],
)
def test_a_choice_that_cannot_be_granted_starts_nothing(
    team, adas_session, name, env, status, cause
):
    env = {key: adas_session.id if value is ... else value for key, value in env.items()}
    before = team.get("/api/kernels").json
    answer = jupyter(team, name).post("/api/kernels", {"env": env})
    assert cause in answer.expect(status).json["message"]
    assert [k["id"] for k in team.get("/api/kernels").json] == [k["id"] for k in before]


def test_a_workspace_is_the_tokens_own_and_outlives_the_kernel(team, adas_session):
    env = {"KERNEL_WORKSPACE": "project", "KERNEL_SESSION_ID": "", "KERNEL_PROFILE": ""}
    with Kernel.start(jupyter(team, "bob"), env=env) as kernel:
        kernel.execute("open('bob.txt', 'w').close()").ok()
        session = v1(team, "bob").session(kernel.model["cellblock"]["session_id"])
    with pytest.raises(NotFound):
        session.refresh()
    files = v1(team, "bob").workspace("project").files
    assert (files.exists("bob.txt"), files.exists("ada.txt")) == (True, False)
    assert not adas_session.files.exists("bob.txt")


@pytest.mark.parametrize("through", ["kernel", "binding"])
def test_leaving_a_joined_session_stops_nothing(team, adas_session, through):
    ada = jupyter(team, "ada")
    env = {"KERNEL_PROFILE": "default", "KERNEL_WORKSPACE": "project"}
    guest = Kernel.start(ada, env=env | {"KERNEL_SESSION_ID": adas_session.id})
    assert guest.execute("secret").result == "42"
    if through == "binding":
        body = {"path": "n.ipynb", "type": "notebook", "kernel": {"id": guest.id}}
        binding = ada.post("/api/sessions", body).expect(201).json
        ada.delete(f"/api/sessions/{binding['id']}").expect(204)
        ada.get(guest.path).expect(404)
    guest.close()

    earlier = len(audited(team, adas_session.id, "kernel_interrupt"))
    assert adas_session.execute("secret").text.strip() == "42"
    adas_session.interrupt()  # the log is in order, so this record shows that it has caught up
    wait_for(lambda: len(audited(team, adas_session.id, "kernel_interrupt")) > earlier)
    assert audited(team, adas_session.id, "session_stop") == []
