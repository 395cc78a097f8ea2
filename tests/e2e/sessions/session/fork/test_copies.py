"""What a fork and a rollback keep of the files, and what they say that they do not."""

import pytest

from cellblock import Client
from support.e2b import Sandbox
from support.mcp import tool_call
from support.trees import describe, workspace_of

either_user = pytest.mark.parametrize("user", ["root", "ordinary"])

EVERY_KIND = """
import os, struct
from pathlib import Path
for name in ['a/deep', 'b', 'closed/inner', 'read-only', 'shared', 'listed-only']: os.makedirs(name)
for name in ['a/deep/one', 'closed/inner/two', 'secret', 'read-only/file', 'listed-only/file']:
    Path(name).write_text(name)
os.link('a/deep/one', 'b/one'); os.link('a/deep/one', 'one')
os.link('closed/inner/two', 'two'); os.link('closed/inner/two', 'read-only/two')
Path('empty').touch(); os.link('empty', 'b/empty')
os.symlink('nowhere', 'dangling'); os.link('dangling', 'b/dangling', follow_symlinks=False)
os.mkfifo('fifo', 0o640); os.link('fifo', 'b/fifo'); os.mkfifo('lone-fifo')
Path(os.fsdecode(b'caf\\xe9')).write_text('latin')
with open('sparse', 'wb') as file:
    file.seek(2**28); file.write(b'middle'); file.truncate(2**29)
for name in ['one', 'secret', 'a', 'closed', '.']: os.setxattr(name, 'user.tag', name.encode())
rules = [(1, 7), (4, 5), (16, 5), (32, 0)]
acl = struct.pack('<I', 2) + b''.join(struct.pack('<HHi', *rule, -1) for rule in rules)
os.setxattr('a', 'system.posix_acl_default', acl)
os.setxattr('two', 'system.posix_acl_access', acl)
for number, name in enumerate(['one', 'dangling', 'fifo', 'a', 'closed/inner']):
    os.utime(name, ns=(1, 10**18 + number), follow_symlinks=False)
modes = {'one': 0o751, 'secret': 0, 'closed/inner': 0, 'closed': 0, 'read-only': 0o555,
         'listed-only': 0o444, 'shared': 0o3775}
for name, mode in modes.items(): os.chmod(name, mode)
"""

STIR = """
import contextlib, os, random, shutil
def stir(seed, count):
    chance = random.Random(seed)
    def path():
        return '/'.join(chance.choices('xyz', k=chance.randint(1, 3)))
    def write(name):
        with open(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_NONBLOCK), 'wb') as file:
            file.write(chance.randbytes(chance.choice([0, 4, 4])))
        os.utime(name, ns=(0, 0))
    def swap(one, other):
        os.lstat(other); os.rename(one, 'aside'); os.rename(other, one); os.rename('aside', other)
    steps = [write, write, os.makedirs, os.makedirs, os.mkfifo, os.remove, shutil.rmtree,
             lambda name: os.link(path(), name, follow_symlinks=False),
             lambda name: os.symlink('x', name), lambda name: os.rename(name, path()),
             lambda name: swap(name, path()),
             lambda name: os.chmod(name, chance.choice([0, 0o500, 0o755, 0o700, 0o777])),
             lambda name: os.setxattr(name, 'user.' + path(), b'1')]
    for _ in range(count):
        with contextlib.suppress(OSError):
            chance.choice(steps)(path())
"""


def take(session, name="a"):
    return session.post("/checkpoints", {"name": name}).expect(201).json


@either_user
def test_every_kind_of_entry_is_kept(session):
    session.value(EVERY_KIND)
    home = workspace_of(session)
    original = describe(home)
    assert original["one"]["names"] == ["a/deep/one", "b/one", "one"]

    fork = session.fork()
    assert describe(workspace_of(fork)) == original
    assert (workspace_of(fork) / "sparse").stat().st_blocks < 1024
    assert fork.value("open('one', 'w').write('new'); open('b/one').read()") == "new"

    take(session)
    assert describe(home) == original
    session.roll_back("a")
    assert describe(home) == original

    session.value("import subprocess; subprocess.run('chmod -R u+rwx .; rm -r *', shell=True); 0")
    assert list(describe(home)) == ["."]
    session.roll_back("a")
    assert describe(home) == original


@either_user
@pytest.mark.parametrize("rounds", [4, pytest.param(150, marks=pytest.mark.long)])
def test_a_rollback_undoes_any_changes(session, rounds):
    session.value(STIR)
    home = workspace_of(session)
    for seed in range(rounds):
        session.value(f"stir({seed}, 150)")
        original = describe(home)
        take(session)
        session.value(f"stir({seed + 0.5}, 40)")
        session.roll_back("a")
        assert describe(home) == original, seed
        session.value("import subprocess; subprocess.run('chmod -R u+rwx .', shell=True); 0")


def test_changes_that_leave_a_files_times_alone_are_undone(session):
    session.value("""
import mmap, os, time
for name in ['left', 'rite']:
    os.mkdir(name); open(f'{name}/data', 'w').write(name); os.utime(f'{name}/data', (0, 0))
with open('mapped', 'w+b') as file:
    file.truncate(4096); mapping = mmap.mmap(file.fileno(), 0)
mapping[0] = 1
while time.time() < os.stat('mapped').st_ctime + 0.02: pass
""")
    take(session)
    session.value("os.rename('left', 'x'); os.rename('rite', 'left'); os.rename('x', 'rite')")
    session.value("mapping[0] = 2")
    session.roll_back("a")

    assert [session.files.read(f"{name}/data") for name in ("left", "rite")] == [b"left", b"rite"]
    assert session.files.read("mapped")[0] == session.value("mapping[0]") == 1


def test_what_a_command_has_open_stays_in_place_if_it_has_not_changed(session):
    session.value("""
import os, subprocess, sys, time
os.mkfifo('fifo'); open('closed', 'w').write('data')
server = subprocess.Popen([sys.executable, '-c', '''
import socket, time
log = open('log', 'w'); print('up', file=log, flush=True)
listener = socket.socket(socket.AF_UNIX); listener.bind('socket')
print(flush=True); time.sleep(600)
'''], stdout=subprocess.PIPE, start_new_session=True)
server.stdout.readline()
while time.time() < os.stat('socket').st_ctime + 0.02: pass
""")
    home = workspace_of(session)
    inodes = {path.name: path.lstat().st_ino for path in home.iterdir()}
    changed_ns = (home / "closed").stat().st_ctime_ns
    take(session)
    session.roll_back("a")

    assert sorted(inodes) == ["closed", "fifo", "log", "socket"]
    assert {path.name: path.lstat().st_ino for path in home.iterdir()} == inodes
    assert (home / "closed").stat().st_ctime_ns == changed_ns


def test_a_writable_mount_is_named_on_every_front(start):
    session = start(profile="sharing")
    gateway = session.gateway
    shared = [{"kind": "mount", "name": "/home/user/shared"}]

    assert session.fork().not_carried == shared
    assert shared[0] in session.fork(variables=False).not_carried
    assert take(session)["not_carried"] == session.roll_back("a")["not_carried"] == shared

    with Client(gateway.url, gateway.token) as client:
        typed = client.session(session.id)
        assert typed.fork().info.not_carried == typed.checkpoint("a").not_carried == shared
        typed.roll_back("a")
        assert typed.info.not_carried == shared

    headers = {"MCP-Protocol-Version": "2025-06-18"}
    for tool, words in [("fork", "copied"), ("checkpoint", "saved"), ("roll_back", "rolled back")]:
        answer = gateway.post("/mcp", tool_call(tool, session=session.id), headers=headers)
        structured = answer.expect(200).json["result"]["structuredContent"]
        assert structured["not_carried"] == shared
        assert f"[Not {words}, so" in structured["text"]
        assert ": mount /home/user/shared]" in structured["text"]

    with Sandbox.create(gateway, templateID="sharing") as sandbox:
        results = sandbox.control.post(f"/sandboxes/{sandbox.id}/fork", {}).expect(201).json
        assert [each["notCarried"] for each in results] == [shared]
