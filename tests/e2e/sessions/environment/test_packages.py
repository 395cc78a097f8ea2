"""Packages that a session asks for, from an index and a channel that the tests build."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import KERNEL_ENV, wait_for
from support.gateway import STARTS_COLD
from support.v1 import Session, open_response, read_events

STREAM = {"Accept": "text/event-stream"}


def refusal(gateway, packages, status=400, **body):
    return (
        gateway.post("/v1/sessions", {"packages": packages} | body).expect(status).json["message"]
    )


def count_builds(shop):
    return shop.gateway.log.count("building packages for")


def entries(gateway):
    return sorted(each.name for each in gateway.state_dir.glob("cache/server/packages-*"))


def test_packages_lie_over_the_kernels_own(shop):
    """`older` needs an old markupsafe, which the kernel's jinja2 cannot use, so both change."""
    index = shop.index
    script = "[console_scripts]\nolder = older:main\n"
    source = "import markupsafe, traitlets\ndef main(): print(markupsafe.VERSION)"
    files = {"older.py": source, "INFO/entry_points.txt": script, "older.pth": "import older_hook"}
    index.wheel("older", "1", files | {"older_hook.py": ""}, ["markupsafe<1", "traitlets"])
    index.wheel("markupsafe", "0.5")
    index.wheel("jinja2", "0.1", requires=["markupsafe"])

    body = {"packages": ["older"], "profile": "preloading"}
    with open_response(shop.gateway, "POST", "/v1/sessions", body, STREAM) as response:
        *progress, last = [each for each in read_events(response) if each.name]
    assert {each.name for each in progress} == {"progress"}
    assert " + older==1" in [each.data["text"] for each in progress]

    with Session(shop.gateway, last.data["id"]) as session:
        packages = session.model["packages"]
        assert packages["pip"] == {"jinja2": "0.1", "markupsafe": "0.5", "older": "1"}
        assert session.value("import sys; 'older_hook' in sys.modules")
        assert session.value("import jinja2, older; jinja2.VERSION") == "0.1"
        versions = "from importlib.metadata import version as v; v('tabulate'), v('jinja2')"
        assert session.value(versions) == (packages["inherited"]["tabulate"], "0.1")
        assert "jinja2" not in packages["inherited"]
        assert session.post("/commands", {"command": "older"}).json["stdout"] == "0.5\n"
        assert "Read-only" in session.execute("open(older.__file__, 'w')")["error"]["evalue"]
        assert session.model["network"] == {"allow": []}
        assert session.model["kernels"][0]["started_from"] == "cold"
        notebook = session.get("/notebook").json
        assert notebook["metadata"]["cellblock"]["environment"]["packages"] == packages

        with session.fork() as fork:
            assert fork.value("older.markupsafe.VERSION") == "0.5"
            assert fork.model["packages"] == packages

    # The same request needs no resolver, and the same versions no second installation.
    builds, before = count_builds(shop), entries(shop.gateway)
    with Session.create(shop.gateway, **body) as again:
        assert (count_builds(shop), again.model["packages"]) == (builds, packages)
        assert STARTS_COLD or again.model["kernels"][0]["started_from"] == "template"
        assert again.value("import sys; 'older_hook' in sys.modules")
        assert again.value("import jinja2; jinja2.VERSION") == "0.1"
    with Session.create(shop.gateway, packages=["Older>=1"], profile="preloading"):
        assert (count_builds(shop), entries(shop.gateway)) == (builds + 1, before)


def test_package_code_runs_only_in_jails_and_for_its_own_token(shop):
    canary = shop.gateway.scratch.write("canary", "secret")
    shop.index.sdist(
        "built",
        "import os, socket, uuid\n"
        f"seen = socket.gethostname(), os.getuid(), os.path.exists({str(canary)!r})\n"
        "source = f'SEEN = {seen}; MARK = {uuid.uuid4().hex!r}'",
    )
    # A template has no PID namespace, so it could not see this process 1.
    hook = "import builtins, os; builtins.JAILED = os.path.exists('/proc/1/comm')"
    shop.index.wheel("hooked", files={"hooked.pth": hook})
    body = {"packages": ["built", "hooked"]}

    with ThreadPoolExecutor() as pool:
        builds = count_builds(shop)
        clients = (shop.gateway, shop.gateway, shop.alice)
        one, two, alices = pool.map(lambda each: Session.create(each, **body), clients)
    with one, two, alices:
        assert count_builds(shop) == builds + 2
        for each in (one, two):  # the second is from the template
            seen = each.value("import built; built.SEEN, JAILED")
            assert seen == (("cellblock", 1000, False), True)
        marks = [each.value("import built; built.MARK") for each in (one, two, alices)]
        assert marks[0] == marks[1] != marks[2]
    assert "(build)" not in shop.gateway.get("/v1/sessions").body.decode()


def test_what_cannot_be_had_is_refused_with_the_reason(shop):
    gateway, asked = shop.gateway, len(shop.index.requests)
    for text in ("--index-url=x", "-e .", "a @ file:///x", "./a", "a\n--pre", "a#b", "", "é"):
        assert "no option, URL or path" in refusal(gateway, [text])
    for wish in ("xarray", [1], {"npm": []}, {"conda": ["a::b"]}, ["a" * 300], ["a"] * 1001):
        assert refusal(gateway, wish).startswith('"packages": ')
    assert "allow_packages" in refusal(gateway, ["house"], 403, profile="strict")
    assert "cannot be followed" in refusal(gateway, ["a --config-settings=b"])
    assert "names a URL" in refusal(gateway, {"requirements": [f"a @ {shop.index.url}/a.whl"]})
    assert len(shop.index.requests) == asked

    body = {"packages": ["absent"]}
    with open_response(gateway, "POST", "/v1/sessions", body, STREAM) as response:
        *_, last = read_events(response)
    assert (last.name, last.data["reason"]) == ("error", "invalid_request")
    assert "absent was not found" in last.data["message"]
    assert not list(gateway.state_dir.glob("named/*/*"))


def test_a_profiles_packages_are_built_once_for_every_token_and_front(shop):
    with shop.gateway.start_kernel(env={"KERNEL_PROFILE": "stocked"}) as kernel:
        assert kernel.execute("import house; house.VERSION").result == "'1'"
    builds = count_builds(shop)
    body = {"profile": "stocked", "code": "import house", "packages": {"script": "# /// script"}}
    assert shop.alice.post("/v1/execute", body).expect(200).json["status"] == "ok"
    assert count_builds(shop) == builds


def test_condas_programs_join_the_kernel(shop):
    activation = {"etc/conda/activate.d/greet.sh": "export GREET_HOME=$CONDA_PREFIX/share"}
    shop.index.conda("greet", "2", {"bin/greet": "#!/bin/sh\necho hello"} | activation, ["words"])
    shop.index.conda("words")
    shop.index.wheel("beside")
    text = "\ufeffname: x\r\nchannels: [defaults]\r\ndependencies:\r\n- local::greet=2 # new\r\n- pip:\r\n  - beside\r\n"  # noqa: E501

    with Session.create(shop.gateway, packages={"environment": text}) as session:
        packages = session.model["packages"]
        assert (packages["conda"], packages["pip"]) == (
            {"greet": "2=0", "words": "1=0"},
            {"beside": "1"},
        )
        code = "import beside, os, tabulate; os.popen('greet').read(), os.environ['GREET_HOME']"
        assert session.value(code) == ("hello\n", "/run/cellblock-packages/env/conda/share")
    assert "greet" in refusal(shop.gateway, {"conda": ["greet=3"]})


@pytest.mark.long
def test_an_environment_outlives_the_gateway_and_is_collected_only_when_unused(
    index, scratch, serve
):
    for name in ("kept", "brief", "slow"):
        index.wheel(name)
    config = {
        "state_dir": scratch.path / "state",
        "cache_mb": 0,
        "profiles": {"default": index.profile},
    }
    gateway = serve(config=config)
    kept = Session.create(gateway, packages=["kept"])
    kept.value("import kept")
    [kept_entry] = entries(gateway)

    release = index.hold("/simple/slow/")
    with open_response(gateway, "POST", "/v1/sessions", {"packages": ["slow"]}, STREAM):
        wait_for(lambda: index.count("/simple/slow/"), "the build")
        gateway.crash()
    release.set()
    gateway = kept.gateway = serve(config=config)
    assert kept.value("kept.VERSION") == "1"
    assert [each["id"] for each in gateway.get("/v1/sessions").json["sessions"]] == [kept.id]
    kept.post("/stop").expect(200)

    with Session.create(gateway, packages=["slow"]):
        [slow_entry] = set(entries(gateway)) - {kept_entry}
    with Session.create(gateway, packages=["brief"]):
        wait_for(lambda: slow_entry not in entries(gateway), "the unused one to go")
    assert kept_entry in entries(gateway)
    wait_for(lambda: not list(gateway.state_dir.glob("cache/server/trash/*")), "an empty trash")
    kept.post("/restart").expect(200)
    assert kept.value("import kept; kept.VERSION") == "1"


@pytest.mark.long
@pytest.mark.parametrize("user", ["ordinary"])
def test_an_ordinary_users_gateway_builds_them_too(index, scratch, serve):
    if not (scratch.cellblock.parent / "libexec/kernel-env").exists():
        pytest.skip("the checkout, and so uv, is closed to an ordinary user")
    index.wheel("humble")
    gateway = serve(config={"profiles": {"default": index.profile}})
    with Session.create(gateway, packages=["humble"]) as session:
        assert session.value("import humble; humble.VERSION") == "1"


@pytest.mark.long
def test_a_warm_kernel_is_as_a_cold_one_would_be(shop):
    """pandas only looks for bottleneck, as it is imported. ipykernel itself imports wcwidth."""
    shop.index.wheel("bottleneck", "99", {"bottleneck.py": "__version__ = '99'"})
    for source in ("cold", "template"):
        with Session.create(shop.gateway, packages=["bottleneck"], profile="pandas") as session:
            assert session.value("import pandas; pandas.core.nanops.bn.__version__") == "99"
            assert STARTS_COLD or session.model["kernels"][0]["started_from"] == source

    shop.index.wheel("wcwidth", "99", {"wcwidth.py": "def wcwidth(c): return 1\nwcswidth = len"})
    for _ in range(2):
        with Session.create(shop.gateway, packages=["wcwidth==99"]) as session:
            assert session.value("import wcwidth; wcwidth.wcswidth is len")


def test_hashes_are_held_to(shop):
    shop.index.wheel("hashed")
    text = f"hashed==1 \\\n    --hash=sha256:{'0' * 64}\n"
    assert "Hash mismatch" in refusal(shop.gateway, {"requirements": [text]})


@pytest.mark.long
def test_a_python_from_conda_runs_the_kernel(shop):
    """The channel's Python stands in for a real one, by running the kernel's."""
    launcher = f'#!/bin/sh\nOWN=yes exec {KERNEL_ENV}/bin/python "$@"'
    shop.index.conda("python", "3.99.0", {"bin/python": launcher})
    shop.index.conda("ipykernel")
    shop.index.conda("pip")
    block = '# /// script\n# requires-python = ">=3.99"\n# ///'
    with Session.create(shop.gateway, packages={"script": block}) as session:
        assert session.value("import os; os.environ['OWN']") == "yes"
        model = session.model
        assert (model["packages"]["python"], model["packages"]["inherited"]) == ("3.99.0", {})
        assert model["kernels"][0]["started_from"] == "cold"


@pytest.mark.long
def test_a_lost_environment_is_built_again_from_the_recorded_versions(shop):
    shop.index.wheel("lost", "1")
    before = entries(shop.gateway)
    with Session.create(shop.gateway, packages=["lost"]) as session:
        session.value("import lost")
        session.post("/stop").expect(200)
        [entry] = set(entries(shop.gateway)) - set(before)
        shutil.rmtree(shop.gateway.state_dir / "cache/server" / entry)
        shop.index.wheel("lost", "2")
        assert session.value("lost.VERSION") == "1"


@pytest.mark.long
def test_a_snapshot_keeps_its_environment_and_a_stop_ends_a_build(index, scratch, serve):
    for name in ("shot", "later", "cut"):
        index.wheel(name)
    config = {"state_dir": scratch.path / "state", "cache_mb": 0}
    config |= {"profiles": {"default": index.profile}}
    gateway = serve(config=config)
    with Session.create(gateway, packages=["shot"]) as session:
        session.value("import shot")
        session.post("/snapshots", {"name": "one"}).expect(201)
    with Session.create(gateway, packages=["later"]):
        pass

    release = index.hold("/simple/cut/")
    with open_response(gateway, "POST", "/v1/sessions", {"packages": ["cut"]}, STREAM):
        wait_for(lambda: index.count("/simple/cut/"), "the build")
        gateway.stop()
    release.set()
    gateway = serve(config=config)
    assert gateway.get("/v1/sessions").json["sessions"] == []
    with Session.create(gateway, snapshot="one") as session:
        assert session.value("shot.VERSION") == "1"
    assert "building" not in gateway.log


@pytest.mark.long
def test_an_old_answer_is_resolved_again_and_serves_on_if_that_fails(shop):
    def age_requests():
        for link in shop.gateway.state_dir.glob("cache/server/requests/*"):
            os.utime(link, (0, 0), follow_symlinks=False)

    def version():
        with Session.create(shop.gateway, packages=["moving"]) as session:
            return session.model["packages"]["pip"]["moving"]

    shop.index.wheel("moving", "1")
    assert version() == "1"
    shop.index.wheel("moving", "2")
    assert version() == "1"
    age_requests()
    assert version() == "2"
    del shop.index.pages["/simple/moving/"]
    age_requests()
    assert version() == "2"
