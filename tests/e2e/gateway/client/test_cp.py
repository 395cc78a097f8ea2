import os

ODD = os.fsdecode(b"odd \xff %41?#.txt")


def outline(folder):
    def describe(path):
        if path.is_symlink():
            return os.readlink(path)
        return None if path.is_dir() else (path.read_bytes(), path.stat().st_mode & 0o700)

    return {str(path.relative_to(folder)): describe(path) for path in folder.rglob("*")}


def test_a_folder_comes_back_as_it_went(remote, session):
    tree = remote.folder / "tree"
    (tree / "deep/empty").mkdir(parents=True)
    (tree / "deep/big").write_bytes(os.urandom(3_000_000))
    for name in ("~", ODD, "run.sh", "a.json"):
        (tree / name).write_bytes(os.fsencode(name) * (name != "~"))
    (tree / "run.sh").chmod(0o755)
    (tree / "deep/link").symlink_to("../run.sh")
    at = session.id[:8]

    remote("cp", "tree", f"{at}:")
    remote("cp", "tree/.", f"{at}:/home/user")
    session.post("/stop", {}).expect(200)
    remote("cp", f"{at}:tree", "renamed")
    remote("cp", f"{at}:~/tree/", f"{at}:deep/link", "made/")
    remote("cp", f"{at}:", "home")

    expected = outline(tree)
    assert outline(remote.folder / "renamed") == outline(remote.folder / "made/tree") == expected
    assert outline(remote.folder / "made")["link"][0] == b"run.sh"
    assert outline(remote.folder / "home").items() >= expected.items()


def test_new_folders_and_what_a_link_names_keep_their_modes(remote, session):
    tree = remote.folder / "tree"
    (tree / "sealed").mkdir(parents=True)
    (tree / "sealed/key").write_text("private")
    modes = {"sealed/key": 0o500, "sealed": 0o500, ".": 0o700}
    for name, mode in modes.items():
        (tree / name).chmod(mode)

    def command(text):
        return session.post("/commands", {"command": text}).expect(200).json["stdout"].split()

    remote("cp", "tree", f"{session.id}:")
    script = "ln -s tree folder; ln -s tree/sealed/key file; mkdir -m 711 old"
    assert command(f"{script}; stat -c %a tree/sealed/key tree/sealed tree") == [
        "500",
        "500",
        "700",
    ]
    remote("cp", "tree/.", f"{session.id}:old")
    assert command("stat -c %a old") == ["711"]

    remote("cp", f"{session.id}:folder", f"{session.id}:file", ".")
    back = remote.folder / "folder"
    assert {name: (back / name).lstat().st_mode & 0o777 for name in modes} == modes
    assert (remote.folder / "file").lstat().st_mode & 0o777 == 0o500
    for top in (tree, back):
        (top / "sealed").chmod(0o700)


def test_a_download_stays_inside_its_folder(remote, session):
    canary = remote.folder / "canary"
    canary.mkdir()
    (canary / "file").write_text("mine")
    (remote.folder / "out").mkdir()
    (remote.folder / "out/folder").symlink_to(canary)
    (remote.folder / "out/file").symlink_to(canary / "file")
    script = (
        "mkdir -p out/folder; cd out; echo theirs | tee file folder/file; mkfifo pipe;"
        f"ln -s . here; ln -s {canary} absolute; ln -s ../canary up; ln -s here/../canary around"
    )
    assert session.post("/commands", {"command": script}).expect(200).json["exit_code"] == 0

    log = remote("cp", f"{session.id}:out", ".", status=1).log

    assert outline(canary) == {"file": (b"mine", 0o600)}
    assert set(os.listdir(remote.folder / "out")) == {"file", "folder", "here"}
    assert (remote.folder / "out/file").read_text() == "theirs\n"
    assert all(f":out/{name}" in log for name in ("folder", "pipe", "absolute", "up", "around"))


def test_a_named_workspace_and_what_is_missing(remote, gateway):
    (remote.folder / "a:b").write_text("colon")
    os.mkfifo(remote.folder / "pipe")
    gateway.request("PUT", "/v1/workspaces/copied").expect(201)

    assert "absent: " in remote("cp", "absent", "./a:b", "@copied:in/", status=1).log
    assert gateway.get("/v1/workspaces/copied/files/in/a:b").expect(200).body == b"colon"
    assert "@copied:absent: " in remote("cp", "@copied:absent", ".", status=1).log
    assert '".."' in remote("cp", "@copied:../x", ".", status=1).log
    assert "not a regular file" in remote("cp", "@copied:in/a:b", "pipe", status=1).log
    assert set(os.listdir(remote.folder)) == {"a:b", "pipe"}
    gateway.delete("/v1/workspaces/copied").expect(204)
