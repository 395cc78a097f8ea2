"""The models that clients read: kernelspecs, kernels and sessions."""

import re

import pytest

from support import Kernel

TIME = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{1,6}Z"
READ_CSV = "say(open('a.csv').read())"


def test_kernelspecs_and_their_logos(scratch, serve):
    scratch.kernelspec("Mine", files={"logo-64x64.png": b"\x89PNG\0"}, display_name="Mein Kärnel")
    (scratch.kernelspec("broken") / "kernel.json").write_text("{")
    gateway = serve("--base-url", "/gate", config={"default_kernel": "mine"})

    listing = gateway.get("/api/kernelspecs").expect(200).json
    mine = listing["kernelspecs"]["mine"]
    logo = gateway.get("/kernelspecs/mine/logo-64x64.png").expect(200)

    assert listing["default"] == "mine" and "python3" in listing["kernelspecs"]
    assert "broken" not in listing["kernelspecs"] and "broken/kernel.json" in gateway.log
    assert (mine["spec"]["display_name"], mine["spec"]["argv"]) == (
        "Mein Kärnel",
        scratch.ipykernel,
    )
    assert mine["resources"] == {"logo-64x64": "/gate/kernelspecs/mine/logo-64x64.png"}
    assert (logo.body, logo.headers["Content-Type"]) == (b"\x89PNG\0", "image/png")
    assert gateway.get("/api/kernelspecs/mine").json == mine
    assert gateway.get("/api/kernelspecs?user=ada/mine").json == mine


def settled(model):
    """A kernel's model without its usage, which changes by itself."""
    return model | {"cellblock": model["cellblock"] | {"usage": None}}


def test_the_life_of_a_kernel_model(serve, scripted_spec):
    scripted_spec()
    gateway = serve(config={"default_kernel": "scripted"})

    created = gateway.post("/api/kernels", {"name": None}).expect(201)
    kernel = Kernel(gateway, created.json["id"])
    assert created.headers["Location"] == kernel.path
    assert (created.json["name"], created.json["execution_state"]) == ("scripted", "idle")
    assert re.fullmatch(TIME, created.json["last_activity"])

    kernel.channels.collect(kernel.channels.send("kernel_info_request"))
    assert settled(kernel.model) == settled(created.json) | {"connections": 1}
    kernel.execute("").ok()
    assert kernel.model["last_activity"] > created.json["last_activity"]
    [listed] = gateway.get("/api/kernels?1798170012391").json
    assert settled(listed) == settled(kernel.model)

    status = gateway.get("/api/status").json
    assert (status["kernels"], status["connections"]) == (1, 1)
    assert status["started"] < status["last_activity"] == kernel.model["last_activity"]

    gateway.delete(kernel.path).expect(204)
    gateway.delete(kernel.path).expect(404)
    assert gateway.get("/api/kernels").json == []


def test_only_kernel_variables_reach_the_kernel(start):
    kernel = start(KERNEL_USERNAME="Zoë $(x) ${HOME}", KERNEL_ID="mine", PATH="/front", OTHER="x")

    def variable(name):
        return kernel.execute(f"say(os.environ.get('{name}'))").stdout

    assert variable("KERNEL_USERNAME") == "Zoë $(x) ${HOME}"
    assert variable("KERNEL_ID") == kernel.id
    assert variable("OTHER") == variable("CELLBLOCK_TOKEN") == "None"
    assert "/front" not in variable("PATH")


@pytest.mark.parametrize(
    ("folder", "expected"),
    [
        ("{host}/project/sub", "/project/sub"),
        ("/project/sub", "/project/sub"),
        ("{host}", "/home/user"),
    ],
)
def test_a_kernel_starts_in_its_notebooks_folder(lab, start, folder, expected):
    kernel = start(KERNEL_WORKING_DIR=folder.format(host=lab.scratch.path))

    assert kernel.execute("say(os.getcwd())").stdout == expected


def test_sessions_as_vs_code_uses_them(lab):
    for path in ("/hub/api", "/tree?", "/login?"):
        lab.get(path, headers={"Authorization": None}).expect(404)
    wish = {"path": "sub/n.ipynb", "name": "n", "type": "notebook", "kernel": {"name": "scripted"}}

    session = (
        lab.post("/api/sessions", wish, headers={"Content-Type": "text/plain"}).expect(201).json
    )
    path = f"/api/sessions/{session['id']}"
    kernel = Kernel(lab, session["kernel"]["id"])
    client = kernel.connect(v1=True, query=f"&token={lab.token}")
    assert client.execute(READ_CSV).stdout == "in sub"
    assert lab.post("/api/sessions", wish).json["id"] == session["id"]
    assert session["id"] in [each["id"] for each in lab.get("/api/sessions").json]

    renamed = lab.patch(path, {"path": "m.ipynb"}).expect(200).json
    assert (renamed["path"], renamed["name"], renamed["kernel"]["id"]) == (
        "m.ipynb",
        "n",
        kernel.id,
    )

    lab.patch(path, {"kernel": {"name": "nope"}}).expect(404)
    other = Kernel(lab, lab.patch(path, {"kernel": {"name": "by-message"}}).json["kernel"]["id"])
    lab.get(kernel.path).expect(404)
    assert other.execute(READ_CSV).stdout == "at the top"

    lab.delete(path).expect(204)
    lab.get(path).expect(404)
    lab.get(other.path).expect(404)


def test_a_session_can_join_a_kernel_and_goes_with_it(lab, start):
    kernel = start()
    wish = {"path": "console-1", "type": "console", "kernel": {"id": kernel.id}}

    session = lab.post("/api/sessions", wish).expect(201).json
    assert session["kernel"]["id"] == kernel.id

    lab.delete(kernel.path).expect(204)
    lab.get(f"/api/sessions/{session['id']}").expect(404)
