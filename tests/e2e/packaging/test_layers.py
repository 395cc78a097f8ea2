"""packaging/check_layers.py, on small trees that keep or break each rule."""

import subprocess
import sys

import pytest

from support import ROOT


@pytest.fixture
def faults(tmp_path):
    def check(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        for name in files:
            if name.endswith(".c"):
                subprocess.run(
                    ["cc", "-I.", "-c", name, "-o", name[:-1] + "o"], cwd=tmp_path, check=True
                )
        command = [sys.executable, ROOT / "packaging/check_layers.py", "."]
        ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert ran.returncode == (1 if ran.stderr else 0)
        return ran.stderr.splitlines()

    return check


def function(name, calls):
    return f"void {calls}(void); void {name}(void) {{ {calls}(); }}\n"


@pytest.mark.parametrize(
    ("user", "used", "is_allowed"),
    [
        ("sessions/session/fork", "sessions/kernel", True),
        ("sessions/kernel", "sessions/session/fork", False),
        ("gateway/fronts/v1", "gateway/fronts/common", True),
        ("gateway/fronts/v1", "gateway/fronts/mcp", False),
        ("gateway/fronts/mcp", "gateway/fronts/v1", False),
        ("kernel-shim/shim", "host", True),
        ("kernel-shim/shim", "sessions/store", False),
        ("sessions/store", "kernel-shim/confine", False),
    ],
)
def test_a_folder_uses_only_those_before_it(faults, user, used, is_allowed):
    found = faults(
        {
            f"{user}/a.c": f'#include "{used}/b.h"\n' + function("first", calls="second"),
            f"{used}/b.c": "void second(void) {}",
            f"{used}/b.h": "",
        }
    )
    wanted = [
        f"{user}/a.c: may not include {used}/b.h",
        f"{user}/a.c: may not use {used}/b.c: second",
    ]
    assert found == ([] if is_allowed else wanted)


def test_a_relative_include_counts(faults):
    files = {"host/a.c": '#include "../gateway/http/b.h"', "gateway/http/b.h": ""}
    assert faults(files) == ["host/a.c: may not include gateway/http/b.h"]


def test_only_the_public_header_is_included_from_outside(faults):
    files = {
        "sessions/store/public.h": '#include "sessions/store/rows.h"',
        "sessions/store/rows.h": "",
        "sessions/policy/good.c": '#include "sessions/store/public.h"',
        "sessions/policy/bad.c": '#include "sessions/store/rows.h"',
    }
    assert faults(files) == [
        "sessions/policy/bad.c: must include sessions/store/public.h, not sessions/store/rows.h"
    ]


def test_a_circle_has_ten_files_at_most(faults):
    def circle(size):
        return {f"host/{i}.c": function(f"f{i}", calls=f"f{(i + 1) % size}") for i in range(size)}

    assert faults(circle(10)) == []
    found = faults(circle(11))
    assert found[0].startswith("host: 11 files call each other in a circle")
    assert "    host/10.c uses host/0.c: f0" in found


def test_a_new_folder_needs_a_place(faults):
    (fault,) = faults({"sessions/new/a.h": "", "host/a.c": "int a;"})
    assert fault.startswith("sessions/new/a.h: its folder has no place")
