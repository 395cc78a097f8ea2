"""The checks that every other test leans on must be able to fail."""

import os

import pytest

from support import process


def test_a_wrong_exit_status_fails(scratch):
    with pytest.raises(AssertionError, match="exited with 3"):
        scratch.run("sh", "-c", "exit 3")


@pytest.mark.parametrize(
    "report",
    [
        "==7==ERROR: AddressSanitizer: heap-use-after-free",
        "==7==ERROR: LeakSanitizer: detected memory leaks",
        "a.c:1:2: runtime error: signed integer overflow",
    ],
)
def test_a_sanitizer_report_fails(scratch, report):
    with pytest.raises(AssertionError, match="sanitizer report"):
        scratch.run("sh", "-c", 'echo "$0" >&2', report)


def test_a_daemon_left_behind_fails_and_is_ended(scratch, monkeypatch):
    monkeypatch.setattr(process, "LINGER_S", 0.1)
    with pytest.raises(AssertionError, match="left processes behind"):
        scratch.run("setsid", "--fork", "env", "-i", "sleep", "100")
    assert scratch.processes[0].family() == []


@pytest.mark.parametrize("user", ["ordinary"])
def test_an_ordinary_user_owns_the_scratch_and_can_run_a_kernel(scratch):
    file = scratch.write("sub/file")
    code = f"import ipykernel, os; open({str(file)!r}, 'w'); print(os.getuid())"
    assert int(scratch.run(scratch.ipykernel[0], "-c", code).stdout) == scratch.uid != 0
    assert os.stat(file).st_uid == scratch.uid
