"""Files in a session's workspace, as a client and a real kernel see them."""

import hashlib
import json
import os
import random
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import psutil
import pytest

from cellblock import Client
from support import Gateway, Scratch, require, wait_for
from support.files import Files, refused, session_files
from support.limits import on_altered_host
from support.mcp import tool_call

MIB = 1 << 20
DATA = random.Random(1).randbytes(3 * MIB + 17)


@pytest.fixture(scope="module", params=["root", "ordinary"])
def session(request):
    with (
        Scratch(request.param) as scratch,
        Gateway(scratch) as gateway,
        session_files(gateway) as session,
    ):
        yield session


@pytest.fixture
def files(session):
    """The shared session, with nothing in sight."""
    yield session
    for name in session.names():
        session.delete(name, "?recursive=true").expect(204)
    session.server.check()


@pytest.fixture
def shelf(gateway):
    """A named workspace, for tests that need no kernel."""
    base = f"/v1/workspaces/{uuid.uuid4()}"
    gateway.request("PUT", base).expect(201)
    yield Files(gateway, base)
    gateway.delete(base).expect(204)


def open_drafts(gateway):
    """The size of each nameless file that the gateway holds."""
    sizes = []
    for fd in os.scandir(f"/proc/{gateway.process.pid}/fd"):
        with suppress(FileNotFoundError):
            if "/#" in os.readlink(fd):
                sizes.append(os.stat(fd).st_size)
    return sizes


def chunks(data):
    return (data[at : at + 70001] for at in range(0, len(data), 70001))


def test_a_csv_goes_in_and_parquet_comes_out_byte_for_byte(gateway):
    csv = "city,people\r\nZürich,415367\r\nKraków,804237\r\n".encode()
    with session_files(gateway) as files:
        files.put("in/cities.csv", csv).expect(201)
        digest = files.run(
            "import hashlib, pandas\n"
            "pandas.read_csv('in/cities.csv').to_parquet('in/cities.parquet')\n"
            "print(hashlib.sha256(open('in/cities.parquet', 'rb').read()).hexdigest())"
        )
        parquet = files.read("in/cities.parquet")
        assert parquet.startswith(b"PAR1") and hashlib.sha256(parquet).hexdigest() == digest
        assert files.read("in/cities.csv") == csv


def test_what_is_uploaded_belongs_to_the_kernel(files):
    files.put("a/b/run.sh", b"#!/bin/sh\necho one").expect(201)
    files.post("c/d", action="mkdir").expect(201)
    files.run(
        "import os, subprocess\n"
        "for path in 'a', 'a/b', 'a/b/run.sh', 'c', 'c/d':\n"
        "    assert os.stat(path).st_uid == os.getuid(), path\n"
        "os.chmod('a/b/run.sh', 0o755)"
    )
    files.put("a/b/run.sh", b"#!/bin/sh\necho two").expect(200)
    assert files.run("print(subprocess.getoutput('a/b/run.sh'))") == "two"


def test_awkward_names_mean_the_same_on_both_sides(files):
    names = sorted(["a b.txt", "é ü 日本.csv", "100%.txt", "%2F", "#1?x=y", "a+b", 'q"\\\r\n'])
    for name in names:
        assert files.put(f"d é/{name}", name.encode()).expect(201).json["name"] == name
    files.run(
        "import os\n"
        f"assert sorted(os.listdir('d é')) == {names!r}\n"
        "for name in b'\\xfe', b'\\xff': open('d é/'.encode() + name, 'wb').write(name)"
    )
    assert [files.read(f"d é/{name}").decode() for name in names] == names
    assert files.read("d é/".encode() + b"\xff") == b"\xff"

    listed, cursor = [], ""
    while cursor is not None:
        page = files.get("d é", f"?limit=2&after={cursor}").expect(200).json
        listed += [entry["name"] for entry in page["files"]]
        cursor = page["next"]
    assert listed == [*names, "?", "?"]


def test_an_execution_says_when_it_wrote_more_files_than_it_lists(files):
    def write(count):
        code = f"""
import os; os.makedirs('many/{count}')
for number in range({count}): open(f'many/{count}/{{number}}', 'w').close()
"""
        execution = files.server.post(f"{files.base}/execute", {"code": code}).expect(200).json
        return len(execution["files"]), execution["files_truncated"]

    assert write(3) == (3, False)
    assert write(1001)[1]

    gateway, session = files.server, files.base.rpartition("/")[2]
    code = "for number in range(1001): open(f'many/1001/{number}', 'w').close()"
    with Client(gateway.url, gateway.token) as client:
        assert client.session(session).execute(code).files_truncated
    call = tool_call("run_code", session=session, code=code)
    answer = gateway.post("/mcp", call, headers={"MCP-Protocol-Version": "2025-06-18"})
    assert answer.expect(200).json["result"]["structuredContent"]["files_truncated"]


def test_links_that_stay_inside_are_followed(files):
    files.put("real/sub/file", b"old")
    files.run(
        "import os\n"
        "os.symlink('real/sub/file', 'relative')\n"
        "os.symlink('/home/user/real/sub', 'absolute')\n"
        "os.symlink('../../absolute/../sub/./file', 'real/sub/winding')\n"
        "os.symlink('/home/user', 'home')\n"
        "os.symlink('real/new', 'dangling')"
    )
    for path in "relative", "absolute/file", "absolute/winding", "home/home/relative":
        assert files.read(path) == b"old"
    assert files.names("absolute") == ["file", "winding"]
    assert files.get("relative", "?stat=true").json["type"] == "symlink"

    files.put("relative", b"new").expect(200)
    files.put("dangling", b"made").expect(201)
    files.delete("absolute", "?recursive=true").expect(204)
    assert (files.read("real/sub/file"), files.read("real/new")) == (b"new", b"made")


def test_no_link_leads_out(files):
    scratch = files.server.scratch
    canary = scratch.write("outside/canary", "secret")
    scratch.hand_over()
    targets = [str(canary.parent), "../../../outside", "/home/user/../../../outside"]
    files.put("mine", b"mine")
    for index, target in enumerate(targets):
        link = f"out{index}"
        files.run(
            f"import os; os.symlink({target!r}, '{link}')\n"
            f"os.symlink({target!r} + '/canary', '{link}-file')"
        )
        for response in (
            files.get(link),
            files.get(f"{link}-file"),
            files.get(f"{link}/canary"),
            files.get(f"{link}/canary", "?stat=true"),
            files.put(f"{link}-file", b"x"),
            files.put(f"{link}/new/file", b"x"),
            files.post(f"{link}/new", action="mkdir"),
            files.post(f"{link}/canary", action="move", to="stolen"),
            files.post("mine", action="move", to=f"{link}/mine"),
            files.delete(f"{link}/canary"),
        ):
            refused(response, 403, "leads out of the workspace")
        files.delete(link, "?recursive=true").expect(204)
    assert list(canary.parent.iterdir()) == [canary] and canary.read_text() == "secret"


def test_a_directory_that_keeps_turning_into_a_link_gives_nothing_away(files):
    scratch = files.server.scratch
    canary = scratch.write("raced/file", "secret")
    scratch.hand_over()
    files.put("box/d/file", b"mine")
    files.run(
        "import ctypes, os, threading\n"
        f"os.symlink({str(canary.parent)!r}, 'box/link')\n"
        "stop, libc, EXCHANGE = threading.Event(), ctypes.CDLL(None), 2\n"
        "def swap():\n"
        "    while not stop.is_set(): libc.renameat2(-100, b'box/d', -100, b'box/link', EXCHANGE)\n"
        "thread = threading.Thread(target=swap); thread.start()"
    )
    statuses = set()

    def seen_both():
        for _ in range(25):
            response = files.get("box/d/file")
            assert response.body != b"secret"
            statuses.update([response.status, files.put("box/d/file", b"mine").status])
        return {200, 403} <= statuses

    wait_for(seen_both)
    statuses.add(files.delete("box", "?recursive=true").status)
    files.run("stop.set(); thread.join()")
    assert statuses <= {200, 204, 403, 409}
    assert list(canary.parent.iterdir()) == [canary] and canary.read_text() == "secret"


def test_special_files_are_listed_and_never_opened(files):
    files.run(
        "import os\n"
        "os.mkfifo('fifo'); os.symlink('loop', 'loop')\n"
        "open('future', 'w').close(); os.utime('future', (0, 2**60))"
    )
    entries = {entry["name"]: entry for entry in files.get().json["files"]}
    assert (entries["fifo"]["type"], entries["loop"]["type"]) == ("other", "symlink")
    assert entries["future"]["modified_at"][4] == "-"
    refused(files.get("fifo"), 409, "not a regular file")
    refused(files.get("loop"), 409, "too many links")
    files.put("fifo", b"plain").expect(200)
    assert files.read("fifo") == b"plain"


def test_a_deep_and_locked_tree_is_deleted(files):
    files.run(
        "import os\n"
        "for _ in range(300): os.mkdir('d' * 20); os.chdir('d' * 20)\n"
        "open('file', 'w').close(); os.chmod('.', 0); os.chdir('/home/user')"
    )
    refused(files.delete("d" * 20), 409, "not empty")
    files.delete("d" * 20, "?recursive=true").expect(204)
    assert files.names() == []


def test_an_upload_shows_only_when_it_is_whole(serve):
    gateway = serve()
    gateway.request("PUT", "/v1/workspaces/w").expect(201)
    files = Files(gateway, "/v1/workspaces/w")
    files.put("file", b"old")
    on_disk = sorted(gateway.state_dir.glob("named/**/*"))

    for path in "file", "new/file":
        with closing(files.begin("PUT", path, {"Content-Length": len(DATA)})) as connection:
            connection.send(DATA[:MIB])
            wait_for(lambda: open_drafts(gateway) == [MIB])
            assert files.read("file") == b"old"
            assert sorted(gateway.state_dir.glob("named/**/*")) == on_disk
        wait_for(lambda: not open_drafts(gateway))
    assert sorted(gateway.state_dir.glob("named/**/*")) == on_disk


def test_uploads_at_once_leave_one_of_them(shelf):
    bodies = [bytes([index]) * MIB for index in range(6)]
    with ThreadPoolExecutor(len(bodies)) as pool:
        statuses = set(pool.map(lambda body: shelf.put("a/b/file", body).status, bodies))
    assert statuses <= {200, 201} and shelf.read("a/b/file") in bodies


@pytest.mark.parametrize("size", [0, 1, len(DATA)])
@pytest.mark.parametrize("framing", [bytes, chunks])
def test_bytes_come_back_as_they_went(shelf, size, framing):
    entry = shelf.put("a/file", framing(DATA[:size])).expect(201).json
    assert entry == shelf.get("a/file", "?stat=true").json == shelf.get("a").json["files"][0]
    assert entry.pop("modified_at").endswith("Z")
    assert entry == {"name": "file", "path": "a/file", "type": "file", "size": size, "mode": "644"}
    assert shelf.read("a/file") == DATA[:size]
    head = shelf.server.request("HEAD", shelf.url("a/file")).expect(200)
    assert head.headers["Content-Length"] == str(size)


def test_modes_and_links_are_set_as_the_jail_then_sees_them(files):
    def put(path, mode):
        return files.server.request("PUT", files.url(path, f"?mode={mode}"), body=b"")

    assert put("bin/run", "0750").expect(201).json["mode"] == "750"
    assert put("bin/run", "700").expect(200).json["mode"] == "700"
    link = files.post("a/link", action="link", target="../bin").expect(201).json
    assert link == files.get("a/link", "?stat=true").json
    assert (link["type"], link["target"]) == ("symlink", "../bin")
    assert files.post("a/link", action="chmod", mode="711").expect(200).json["mode"] == "711"
    odd = files.post("odd", action="link", url_target="caf%E9+").expect(201).json
    assert (odd["target"], odd["url_target"]) == ("caf?+", "caf%E9%2B")
    seen = files.run(
        "import os; names = ['bin', 'bin/run']\n"
        "print(*(oct(os.stat(name).st_mode)[-3:] for name in names), os.readlink(b'odd'),"
        " os.lstat('odd').st_uid == os.getuid())"
    )
    assert seen == r"711 700 b'caf\xe9+' True"

    files.post("odd", action="link", target="b").expect(409)
    files.post("bin", action="link", target="b", overwrite=True).expect(409)
    files.post("odd", action="link", target="/usr", overwrite=True).expect(200)
    refused(files.post("odd", action="chmod", mode="777"), 403, "leads out")
    refused(files.post("", action="chmod", mode="777"), 403, "keeps its mode")
    refused(files.post("new", action="link", target=""), 400, "target")
    refused(files.post("new", action="link", url_target="%00"), 400, "NUL")
    for mode in ["4755", "9", "rwx", ""]:
        refused(put("new", mode), 400, "octal")
        refused(files.post("bin", action="chmod", mode=mode), 400, "octal")
    entries = files.get("").json["files"]
    assert not [entry for entry in entries if entry["name"].startswith(".cellblock-")]


def test_a_download_can_be_resumed_unless_the_file_has_changed(shelf):
    shelf.put("file", DATA)
    resume = {"Range": f"bytes={MIB}-", "If-Range": shelf.get("file").headers["ETag"]}
    part = shelf.get("file", headers=resume).expect(206)
    assert part.body == DATA[MIB:]
    assert part.headers["Content-Range"] == f"bytes {MIB}-{len(DATA) - 1}/{len(DATA)}"

    shelf.put("file", b"short")
    assert shelf.get("file", headers=resume).expect(200).body == b"short"
    beyond = shelf.get("file", headers={"Range": "bytes=5-"}).expect(416)
    assert beyond.headers["Content-Range"] == "bytes */5"


def test_a_download_waits_for_its_reader_and_shows_when_it_is_cut_short(files):
    gateway = psutil.Process(files.server.process.pid)
    files.run("open('sparse', 'w').truncate(1 << 30)")
    before = gateway.io_counters().read_chars
    with closing(files.begin("GET", "sparse")) as connection:
        response = connection.getresponse()
        assert response.read(MIB) == bytes(MIB)
        files.run("open('sparse', 'w').close()")
        assert gateway.io_counters().read_chars - before < 100 * MIB
        while response.read(MIB):
            pass
        assert response.length > 0


def test_a_browser_will_not_run_a_download(shelf):
    for name in "page.html", "image.svg", "script.js":
        shelf.put(name, b"<script>alert(1)</script>", headers={"Content-Type": "text/html"})
        headers = shelf.get(name).headers
        assert headers["Content-Type"] == "application/octet-stream"
        assert headers["X-Content-Type-Options"] == "nosniff"
        assert headers["Content-Disposition"] == "attachment"
        assert headers["Content-Security-Policy"].startswith("sandbox;")


def test_moving_and_making_directories(shelf):
    shelf.put("a", b"a")
    shelf.put("b", b"b")
    refused(shelf.post("a", action="move", to="b"), 409, '"b" already exists')
    shelf.post("a", action="move", to="b", overwrite=True).expect(200)
    assert shelf.post("b", action="move", to="/home/user/d/b").expect(200).json["path"] == "d/b"
    assert shelf.post("d", action="move", to="e").expect(200).json["type"] == "directory"
    refused(shelf.post("e", action="move", to="e/f/g"), 400, "into itself")
    assert (shelf.names(), shelf.names("e"), shelf.read("e/b")) == (["e"], ["b"], b"a")

    shelf.post("x/y", action="mkdir").expect(201)
    shelf.post("x/y", action="mkdir").expect(200)
    refused(shelf.post("e/b", action="mkdir"), 409, "is no directory")
    shelf.delete("x/y").expect(204)
    assert shelf.names("x") == []


def test_bad_requests_name_their_cause(shelf):
    shelf.put("d/file", b"x")
    for response, status, text in [
        (shelf.get("nothing"), 404, '"nothing" does not exist'),
        (shelf.get("d/file/below"), 404, "does not exist"),
        (shelf.delete("nothing", "?recursive=true"), 404, "does not exist"),
        (shelf.get("d/../d/file"), 400, '".."'),
        (shelf.server.get(shelf.url() + "%2e%2e/x"), 400, '".."'),
        (shelf.server.get(shelf.url() + "d%2Ffile"), 400, "%2F"),
        (shelf.put("n" * 256, b""), 400, "255 bytes"),
        (shelf.put("d", b"x"), 409, "is a directory"),
        (shelf.put("", b"x"), 409, "is a directory"),
        (shelf.put("d/file/below", b"x"), 409, "where there is a file"),
        (shelf.put("x", b"x", headers={"Content-Range": "bytes 1-1/2"}), 400, "Content-Range"),
        (shelf.put("x", b"x", headers={"Content-Encoding": "gzip"}), 400, "Content-Encoding"),
        (shelf.delete("", "?recursive=true"), 400, "workspace itself"),
        (shelf.delete("d", "?recursive=yes"), 400, '"recursive"'),
        (shelf.get("d", "?limit=0"), 400, '"limit"'),
        (shelf.get("d", "?after=file"), 400, '"after"'),
        (shelf.post("d", action="copy"), 400, '"action"'),
        (shelf.post("d", action="move"), 400, '"to"'),
        (shelf.post("d", action="mkdir", to="e"), 400, '"to"'),
        (shelf.post("d", action="move", to="e", force=True), 400, '"force"'),
        (shelf.post("d", action="move", to="../e"), 400, '".."'),
        (shelf.post("d", action="move", to="/e"), 403, "leads out"),
        (shelf.post("d", action="move", to="."), 400, "workspace itself"),
        (shelf.get("d/file", headers={"Authorization": None}), 401, "token"),
    ]:
        refused(response, status, text)
    assert shelf.names() == ["d"]


def test_uploads_stay_within_the_disk_limit(gateway):
    with session_files(gateway, limits={"disk_mb": 8}) as files:
        files.put("first", bytes(5 * MIB)).expect(201)
        files.put("first", bytes(6 * MIB)).expect(200)
        refused(files.put("second", chunks(DATA)), 507, "8 MiB (disk_mb)")

        promise = {"Content-Length": 2**63, "Expect": "100-continue"}
        with closing(files.begin("PUT", "second", promise)) as connection:
            response = connection.getresponse()
            assert (response.status, json.load(response)["reason"]) == (507, "disk_full")

        files.delete("first").expect(204)
        promise["Content-Length"] = 6 * MIB
        with closing(files.begin("PUT", "promised", promise)) as connection:
            assert connection.sock.recv(12) == b"HTTP/1.1 100"
            refused(files.put("second", DATA), 507, "disk_mb")
        wait_for(lambda: files.put("second", DATA).status == 201)
        assert files.names() == ["second"]


@pytest.mark.parametrize("reserve_mb", [0, 12])
def test_a_full_disk_is_a_507(scratch, serve, reserve_mb):
    require(os.geteuid() == 0, "root")
    state = scratch.path / "small"
    state.mkdir()
    on_altered_host(scratch, f"mount -t tmpfs -o size=16m,mode=700 none {state}")
    gateway = serve("--state-dir", state, config={"disk_reserve_mb": reserve_mb})
    gateway.request("PUT", "/v1/workspaces/w").expect(201)
    files = Files(gateway, "/v1/workspaces/w")
    too_much = bytes((17 - reserve_mb) * MIB)
    for body in too_much, chunks(too_much):
        refused(files.put("large", body), 507, "the disk is full")
    wait_for(lambda: files.put("small", bytes(MIB)).status == 201)
    assert files.names() == ["small"]
