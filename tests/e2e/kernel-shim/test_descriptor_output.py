"""What a kernel's process and its children write to descriptors 1 and 2."""

import pytest

from support import Gateway, Scratch
from support.languages import languages_path, require_kernel

OUTPUT_BYTES = 1000
WRITE_BOTH = "echo out; echo err >&2"

CELLS = {
    "ir": f'system("{WRITE_BOTH}")',
    "xpython": f'import os; os.system("{WRITE_BOTH}")',
    "deno": 'Deno.writeTextFileSync("/dev/stdout", "out\\n");'
    'Deno.writeTextFileSync("/dev/stderr", "err\\n")',
    "python3": f'import os; os.system("{WRITE_BOTH}")',
    "debian": f'import os; os.system("{WRITE_BOTH}")',
}


@pytest.fixture(scope="module")
def gateway():
    config = {"profiles": {"default": {"limits": {"output_bytes": OUTPUT_BYTES}}}}
    with Scratch() as scratch:
        env = {"JUPYTER_PATH": languages_path(scratch.jupyter_path)}
        with Gateway(scratch, config=config, env=env) as gateway:
            yield gateway


@pytest.mark.parametrize("name", CELLS)
def test_it_arrives_once_in_the_cell_that_wrote_it(gateway, name):
    with gateway.start_kernel(require_kernel(name)) as kernel:
        first = kernel.execute(CELLS[name]).ok()
        second = kernel.execute("1").ok()
        assert (first.stdout, first.stderr) == ("out\n", "err\n")
        assert (second.stdout, second.stderr) == ("", "")
        assert not [message for message in kernel.channels.pending if message.type == "stream"]


def test_bash_kernel_shows_it_once(gateway):
    with gateway.start_kernel(require_kernel("bash")) as kernel:
        result = kernel.execute(f"sh -c '{WRITE_BOTH}'").ok()
    assert (result.stdout, result.stderr) == ("out\nerr\n", "")


def test_it_stays_text_within_the_limit_and_survives_a_crash(gateway):
    with gateway.start_kernel(require_kernel("xpython")) as kernel:
        split = (
            r"import os, time; os.write(1, b'\xe2\x82'); time.sleep(0.05); os.write(1, b'\xac\xff')"
        )
        assert kernel.execute(split).ok().stdout == "€\ufffd"

        flood = kernel.execute("os.system('seq 200000')").ok()
        whole = "".join(f"{n}\n" for n in range(1, 200_001))
        assert flood.stdout == whole[:OUTPUT_BYTES] + whole[-OUTPUT_BYTES:]
        assert "output_bytes" in flood.stderr

        crash = kernel.execute("os.write(2, b'last words'); os._exit(1)")
        assert (crash.status, crash.stderr) == ("error", "last words")
