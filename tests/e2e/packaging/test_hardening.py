"""Every program is built with the compiler's and the linker's defences."""

import re
import subprocess

import pytest

from support import BUILD

HELPERS = [
    f"libexec/cellblock-{name}" for name in ("shim", "jail", "proxy", "init", "relay", "guest")
]


@pytest.mark.parametrize("program", ["cellblock", *HELPERS])
def test_a_program_is_hardened(program):
    elf = subprocess.check_output(["readelf", "-Wlds", BUILD / program], text=True)

    assert re.search(r"Flags: NOW PIE", elf)
    assert "GNU_RELRO" in elf
    assert re.search(r"GNU_STACK .* RW ", elf)
    assert "__stack_chk_fail" in elf
    assert "__vsnprintf_chk" in elf or "__asan_init" in elf  # ASan takes the place of FORTIFY
