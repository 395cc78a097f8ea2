"""Editing and searching a session's files, and links to them."""

import os
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote, urlsplit

import pytest

from support.v1 import Session

BOM = b"\xef\xbb\xbf"


@pytest.fixture(scope="module")
def session(shared_gateway):
    with Session.create(shared_gateway) as session:
        yield session


def put(session, path, content):
    reply = session.gateway.request("PUT", f"{session.path}/files/{quote(path)}", body=content)
    assert reply.status in (200, 201)


def read(session, path):
    return session.get(f"/files/{path}").expect(200).body


def edit(session, path, old, new, **more):
    return session.post("/edit", {"path": path, "old": old, "new": new} | more)


def test_an_edit_changes_only_its_piece(session):
    for before, old, new, after, line in [
        (b"a\nb\nc", "b\n", "", b"a\nc", 2),
        (b"a\r\nb\r\nc\r\n", "b\nc", "x\ny\nz", b"a\r\nx\r\ny\r\nz\r\n", 2),
        (b"a\r\nb\r\n", "\r\nb", "\nb\nc", b"a\r\nb\r\nc\r\n", 1),
        (b"a\r\nb", "b", "b\nc", b"a\r\nb\r\nc", 2),
        (b"a\nb\r\nc\n", "c", "c\r\nd", b"a\nb\r\nc\nd\n", 3),
        (b"a\r\nb\r\n", "a\r\n", "a\n", b"a\nb\r\n", 1),
        (BOM + b"a\n", "a", "é", BOM + "é\n".encode(), 1),
        (BOM + b"a\n", "\ufeffa", "b", BOM + b"b\n", 1),
        (b"a\n" + BOM + b"b\n", "\ufeffb", "b", b"a\nb\n", 2),
        (BOM + b"a\nb\n", "b", "\ufeffb", BOM + b"a\n" + BOM + b"b\n", 2),
        (b"a\r\nb\nc\nd\r\n", "a\nb\nc\nd\n", "a\nb\nx\ny\nd\n", b"a\r\nb\nx\ny\nd\r\n", 1),
        (b"caf\xe9 = 1\n", "1", "2", b"caf\xe9 = 2\n", 1),
        (b"all", "all", "", b"", 1),
    ]:
        put(session, "text", before)
        result = edit(session, "~/text", old, new).expect(200).json
        assert result == {"path": "text", "replacements": 1, "line": line}
        assert read(session, "text") == after

    put(session, "text", b"x\r\nx\nx")
    assert edit(session, "text", "x", "x\nx", all=True).json["replacements"] == 3
    assert read(session, "text") == b"x\r\nx\r\nx\nx\nx\nx"


def test_a_doubtful_edit_changes_nothing(session):
    for content, old, new, status, words in [
        (b"x\ny\nx\r\n", "x\n", "z", 409, "at lines 1, 3;"),
        (b"aaa", "aa", "b", 409, "more than once"),
        (b"def f():\n\tpass\n", "def f():\n    pass", "", 409, "first line does, at line 1"),
        (b"a", "b", "c", 409, "does not occur"),
        (b"caf\xe9 = 1", "1", "é", 409, "not UTF-8"),
        ("a".encode("utf-16"), "a", "b", 409, "UTF-16"),
        (b"a\0", "a", "b", 409, "binary"),
        (b"a", "", "b", 400, "empty"),
    ]:
        put(session, "text", content)
        assert words in edit(session, "text", old, new).expect(status).json["message"]
        assert read(session, "text") == content
    put(session, "text", b"a" * 2**15)
    edit(session, "text", "a", "b" * 2**10, all=True).expect(413)
    edit(session, "absent", "a", "b").expect(404)
    edit(session, "/etc/passwd", "root:x", "b").expect(403)


def test_edits_at_once_all_count_and_keep_the_attributes_and_the_link(session):
    put(session, "script", b"".join(b"old %d\n" % n for n in range(12)))
    session.value("import os; os.chmod('script', 0o750); os.symlink('script', 'alias')")
    session.value("os.setxattr('script', 'user.origin', b'here')")

    def change(n):
        edit(session, ["script", "alias"][n % 2], f"old {n}\n", f"new {n}\n").expect(200)

    with ThreadPoolExecutor(12) as pool:
        list(pool.map(change, range(12)))
    assert read(session, "script") == b"".join(b"new %d\n" % n for n in range(12))
    assert session.value("os.stat('script').st_mode, os.readlink('alias')") == (0o100750, "script")
    assert session.value("os.getxattr('script', 'user.origin')") == b"here"


def test_sessions_that_share_a_folder_lose_no_edit(serve, scratch):
    file = scratch.write("project/a", "".join(f"old {n}\n" for n in range(120)))
    gateway = serve("--mount", f"{file.parent}:/project:rw")

    def change(n):
        reply = edit(sessions[n % 2], "/project/a", f"old {n}\n", f"new {n}\n")
        assert reply.status in (200, 409)
        return f"{'new' if reply.status == 200 else 'old'} {n}\n"

    with Session.create(gateway) as one, Session.create(gateway) as other:
        sessions = one, other
        with ThreadPoolExecutor(8) as pool:
            answered = "".join(pool.map(change, range(120)))
        assert file.read_text() == answered and "new" in answered
        assert os.listdir(file.parent) == ["a"]
        found = one.post("/search", {"pattern": " 7$"}).expect(200).json["matches"]
        assert [(each["path"], each["line"]) for each in found] == [("/project/a", 8)]


def test_a_search_finds_lines_however_they_are_saved(session):
    files = {
        "tree/a.py": b"one\nneedle\n",
        "tree/b/crlf.c": BOM + b"needle\r\nNEEDLE\r\n",
        "tree/b/latin.h": b"\xe9\nneedle",
        "tree/c.bin": b"\0\nneedle\n",
        "tree/node_modules/d.js": b"needle\n",
        "tree/wide.txt": "needle\r\n".encode("utf-16"),
        "tree/zlong": b"x" * 9000 + b"ne(edle" + b"y" * 9000,
        "re.py": b"raise SystemExit(1)",
    }
    for path, content in files.items():
        put(session, path, content)
    session.value("import os; os.mkfifo('tree/pipe'); os.symlink('.', 'tree/loop')")

    def search(pattern, **more):
        return session.post("/search", {"pattern": pattern, "path": "tree"} | more)

    def places(pattern="^needle$", **more):
        result = search(pattern, **more).expect(200).json
        return [f"{each['path']}:{each['line']}" for each in result["matches"]], result["truncated"]

    everywhere = ["tree/a.py:2", "tree/b/crlf.c:1", "tree/b/latin.h:2", "tree/wide.txt:1"]
    assert places() == places(path="") == places(max_matches=4) == (everywhere, False)
    assert places(max_matches=3) == (everywhere[:3], True)
    assert places(glob="*.{c,h}") == places(glob="b/**/*.[ch]") == (everywhere[1:3], False)
    assert places(glob="b/") == places(glob="/home/user/tree/b/*") == (everywhere[1:3], False)
    assert places(glob="!*.py") == (everywhere[1:], False)
    assert "line break" in search("one\nneedle", literal=True).expect(400).json["message"]
    assert "Python regex" in search("[[:alpha:]]").expect(400).json["message"]
    assert places(path="~/tree/b/crlf.c", ignore_case=True)[0][1] == "tree/b/crlf.c:2"
    assert places(path="/home/user/tree/node_modules") == (["tree/node_modules/d.js:1"], False)
    [match] = search("ne(edle", literal=True).json["matches"]
    assert match["text"] == f"…{'x' * 100}ne(edle{'y' * 193}…"
    assert "literal" in search("ne(edle").expect(400).json["message"]
    search("x", path="absent").expect(404)
    assert session.get("/commands").json["commands"] == []
    session.gateway.delete(f"{session.path}/files/re.py").expect(204)


def test_a_search_passes_over_what_git_ignores_unless_it_is_named(session):
    everything = ["a", "b.log", "build/c", "build/deep/d", "kept.log", "new/e", "new/f.log"]
    for name in everything:
        put(session, f"work/repo/{name}", b"needle")
    put(session, "work/repo/.gitignore", b"build/\r\n*.log\r\n")
    assert (
        session.value("__import__('os').system('cd work/repo; git init -q; git add -f kept*')") == 0
    )

    def names(path):
        found = session.post("/search", {"pattern": "needle", "path": path}).expect(200).json
        return [each["path"].removeprefix("work/repo/") for each in found["matches"]]

    assert names("work") == names("work/repo") == ["a", "kept.log", "new/e"]
    assert names("work/repo/new") == ["new/e"]
    assert names("work/repo/build") == ["build/c", "build/deep/d"]
    assert names("work/repo/build/deep") == ["build/deep/d"]
    assert names("work/repo/b.log") == ["b.log"]


@pytest.mark.long
def test_a_pattern_that_never_ends_gives_what_was_found(session):
    put(session, "slow", b"a\n" + b"a" * 80 + b"b\n")
    result = session.post("/search", {"pattern": "^(a+)+$", "path": "slow"}).expect(200).json
    assert (len(result["matches"]), result["truncated"]) == (1, True)


def test_a_link_gives_one_file_to_anyone_until_it_is_revoked(session):
    def fetch(url):
        target = urlsplit(url)
        return session.gateway.get(f"{target.path}?{target.query}", headers={"Authorization": None})

    put(session, "out/é 1?.html", b"<p>")
    put(session, "out/other", b"private")
    url = session.post("/downloads", {"path": "./out//é 1?.html"}).expect(201).json["url"]
    assert url.startswith(session.gateway.url)
    reply = fetch(url).expect(200)
    assert (reply.body, reply.headers["Content-Disposition"]) == (b"<p>", "attachment")
    fetch(url.replace(quote("é 1?.html"), "other")).expect(401)
    fetch(url.replace("grant=", "grant=1")).expect(401)
    fetch(url.partition("?")[0]).expect(401)
    session.post("/downloads", {"path": "out"}).expect(409)
    session.post("/downloads", {"path": "absent"}).expect(404)
    for name, target in {"folder": ".", "broken": "absent", "outside": "/etc/passwd"}.items():
        session.post(f"/files/out/{name}", {"action": "link", "target": target})
        session.post("/downloads", {"path": f"out/{name}"}).expect(409)
    assert "copy it" in session.post("/downloads", {"path": "/tmp/a"}).expect(403).json["message"]
    session.gateway.delete(f"{session.path}/previews").expect(204)
    fetch(url).expect(401)


@pytest.mark.long
@pytest.mark.parametrize("user", ["root", "ordinary"])
def test_mounts_are_edited_as_they_allow_also_while_the_session_sleeps(serve, scratch):
    files = {kind: scratch.write(f"{kind}/a", "old\n") for kind in ("ro", "rw", "cow")}
    mounts = [f"{file.parent}:/{kind}:{kind}" for kind, file in files.items()]
    gateway = serve(config={"profiles": {"default": {"mounts": mounts}}})
    with Session.create(gateway) as session:
        session.post("/stop")
        edit(session, "/ro/a", "old", "new").expect(403)
        for kind in ("rw", "cow"):
            edit(session, f"/{kind}/a", "old", "new").expect(200)
            found = session.post("/search", {"pattern": "new", "path": f"/{kind}"}).expect(200)
            assert found.json["matches"] == [{"path": f"/{kind}/a", "line": 1, "text": "new"}]
        assert [file.read_text() for file in files.values()] == ["old\n", "new\n", "old\n"]
        url = urlsplit(session.post("/downloads", {"path": "/cow/a"}).expect(201).json["url"])
        assert gateway.get(f"{url.path}?{url.query}").expect(200).body == b"new\n"
