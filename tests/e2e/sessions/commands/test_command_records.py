"""Commands' results and output through crashes, stops and a full disk, and their deletion."""

import errno
import shutil
import sqlite3
from contextlib import closing, suppress
from types import SimpleNamespace

import pytest

from support import wait_for
from support.commands import Commands
from support.dynasty import Dynasty
from support.limits import serve_on_small_disk

# Waiting between the streams keeps their order certain.
ALTERNATE = "echo 1; read; echo 2 >&2; read; echo 3; read; echo 4 >&2; read; echo 5"


def numbers(first, last):
    return "".join(f"{n}\n" for n in range(first, last + 1))


def stored(gateway, sql):
    with closing(sqlite3.connect(gateway.state_dir / "store.db")) as store:
        return store.execute(sql).fetchone()[0]


def stored_bytes(gateway):
    return stored(gateway, "SELECT total(length(bytes)) FROM command_output")


def test_output_is_whole_and_in_order_across_crashes(serve):
    dynasty = Dynasty(serve)
    commands = Commands(dynasty.first)
    ended = commands.run("seq 20000; printf '\\377' >&2; exit 3")
    turns = commands.start(ALTERNATE, open_stdin=True)
    script = "for n in $(seq 0 99); do seq $((n * 2000 + 1)) $((n * 2000 + 2000)); sleep 0.01; done"
    steady = commands.start(script)
    left = commands.run("mkfifo cue; (cat cue; echo late) & echo early")
    forgotten = commands.run("mkfifo never; (cat never; echo stray) &")
    dynasty.first.delete(f"{commands.path}/{forgotten['id']}").expect(204)

    for number, stream in [(1, "stdout"), (2, "stderr"), (3, "stdout"), (4, "stderr")]:
        wait_for(lambda: f"{number}\n" in commands.get(turns)[stream])  # noqa: B023
        if number % 2 == 0:
            wait_for(lambda: stored_bytes(dynasty.gateway) > number * 100_000)  # noqa: B023
            dynasty.succeed()
        dynasty.first.post(f"{turns}/stdin", body=b"\n").expect(204)

    result = commands.result(steady)
    assert (result["stdout"], result["truncated"]) == (numbers(1, 200_000), False)
    assert not any(each["truncated"] for each in commands.get(commands.path)["commands"])
    assert commands.get(f"{commands.path}/{ended['id']}") == ended
    with commands.events(f"{turns}/events") as events:
        assert [event.data["text"] for event in list(events)[1:-1]] == numbers(1, 5).splitlines(1)

    # The forgotten command had the highest number, which its child still writes under.
    after = commands.run(": > never; : > cue")
    commands.wait_for_output(f"{commands.path}/{left['id']}", "early\nlate\n")
    assert commands.get(f"{commands.path}/{after['id']}")["stdout"] == ""
    dynasty.close()


def test_a_flood_keeps_its_head_and_tail_and_no_more_on_the_disk(serve):
    dynasty = Dynasty(serve)
    commands = Commands(dynasty.first, limits={"output_bytes": 100_000})
    whole = numbers(1, 2_000_000)
    path = commands.start("seq 2000000; read", open_stdin=True)
    end = "SELECT max(start + length(bytes)) FROM command_output WHERE stream = 0"
    wait_for(lambda: stored(dynasty.gateway, end) == len(whole))
    dynasty.succeed()
    dynasty.first.post(f"{path}/stdin", body=b"\n").expect(204)

    notice = f"\n[cellblock] {len(whole) - 100_000} bytes were left out.\n"
    assert commands.result(path)["stdout"] == whole[:50_000] + notice + whole[-50_000:]
    wait_for(lambda: stored_bytes(dynasty.gateway) < 200_000, "the middle to leave the store")
    dynasty.succeed()
    assert commands.get(commands.path)["commands"][0]["truncated"]
    assert commands.get(path)["stdout"] == whole[:50_000] + notice + whole[-50_000:]
    dynasty.close()


def test_results_outlast_a_stop_and_go_with_a_delete(serve):
    gateway = serve()
    with Commands(gateway) as commands:

        def count():
            body = {"command": "echo ran >> runs; cat runs"}
            return gateway.post(commands.path, body, headers={"Idempotency-Key": "é"}).expect(200)

        first, large = count().json, commands.run("head -c 3000000 /dev/zero")
        cut = commands.start("echo so far; sleep 600")
        commands.wait_for_output(cut, "so far")
        gateway.post(f"{commands.session}/stop").expect(200)

        assert commands.get(f"{commands.path}/{first['id']}") == first
        assert (commands.get(cut)["status"], commands.get(cut)["stdout"]) == ("killed", "so far\n")
        gateway.post(f"{cut}/signal", {"signal": 9}).expect(409)
        assert stored(gateway, "SELECT command_bytes FROM sessions") == 3_000_011
        gateway.delete(f"{commands.path}/{large['id']}").expect(204)
        wait_for(lambda: stored_bytes(gateway) == 11)

        gateway.post(f"{commands.session}/restart").expect(200)
        assert count().json == first
        commands.output("true")
        gateway.post(f"{commands.session}/stop").expect(200)
        assert len(commands.get(commands.path)["commands"]) == 3
    gateway.get(commands.path).expect(404)
    wait_for(lambda: stored_bytes(gateway) == stored(gateway, "SELECT count(*) FROM commands") == 0)


def test_a_session_that_is_not_adopted_keeps_what_its_commands_wrote(serve):
    dynasty = Dynasty(serve)
    commands = Commands(dynasty.first)
    path = commands.start("echo so far; sleep 600")
    wait_for(lambda: stored_bytes(dynasty.gateway) > 0)
    dynasty.end()
    for shim in dynasty.members("cellblock-shim"):
        shim.kill()
    dynasty.begin()
    result = commands.result(path)
    assert (result["status"], result["stdout"]) == ("killed", "so far\n")
    dynasty.close()


@pytest.mark.parametrize("user", ["root"])
def test_output_waits_for_room_on_a_full_disk_even_past_a_stop(scratch, serve):
    gateway, seen = serve_on_small_disk(scratch, serve, size_mb=32, reserve_mb=0)
    commands = Commands(gateway)
    path = commands.start("read; seq 500000", open_stdin=True)

    with open(seen / "filler", "wb", buffering=0) as filler, pytest.raises(OSError) as full:
        while True:
            filler.write(bytes(1 << 16))
    assert full.value.errno == errno.ENOSPC
    gateway.post(f"{path}/stdin", body=b"\n").expect(204)
    assert commands.result(path)["stdout"] == numbers(1, 500_000)
    gateway.post(f"{commands.session}/stop")
    wait_for(lambda: not gateway.process.family("cellblock-shim"), "the session to stop")

    def stored_in_a_copy():
        for name in ("store.db-wal", "store.db"):
            shutil.copyfile(seen / "state" / name, scratch.path / name)
        with suppress(sqlite3.DatabaseError):
            return stored_bytes(SimpleNamespace(state_dir=scratch.path))

    assert stored_in_a_copy() < len(numbers(1, 500_000))
    assert commands.get(path)["stdout"] == numbers(1, 500_000)
    (seen / "filler").unlink()
    wait_for(lambda: stored_in_a_copy() == len(numbers(1, 500_000)))
    assert commands.get(path)["stdout"] == numbers(1, 500_000)


@pytest.mark.long
def test_results_past_the_gateways_memory_are_all_whole(serve):
    gateway, results = serve(), []
    for _ in range(12):
        commands = Commands(gateway)
        for _ in range(3):
            results.append(commands.start("yes $(seq 30) | head -c 9000000 | tee /dev/stderr"))
            wait_for(lambda: commands.get(commands.path)["commands"][-1]["exit_code"] == 0)  # noqa: B023
    for path in results:
        result = commands.get(path)
        assert (len(result["stdout"]), len(result["stderr"])) == (9_000_000, 9_000_000)
