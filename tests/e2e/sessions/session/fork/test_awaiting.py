"""An interrupt or a time-out ends a cell that awaits, and keeps its variables."""

import pytest

from support import wait_for
from support.languages import require_kernel

CELLS = [
    "await asyncio.sleep(600)",
    "await asyncio.sleep(0)\nwhile True: pass",
    "async def block(): time.sleep(600)\nawait asyncio.gather(block())",
    "await asyncio.gather(*[library.block() for _ in range(30)], return_exceptions=True)",
    "await asyncio.wait([asyncio.create_task(library.block()) for _ in range(30)])",
    "go.set(); await earlier",
]
LIBRARY = b"""
import time
async def block(go=None):
    if go: await go.wait()
    time.sleep(600)
"""
PREPARE = """
import asyncio, library, time
n, go = 0, asyncio.Event()
bystander, earlier = map(asyncio.ensure_future, [asyncio.sleep(600), library.block(go)])
"""


@pytest.mark.parametrize("profile", ["default", "cold"])
@pytest.mark.parametrize("kernel", ["python3", "debian"], ids=["ipykernel7", "ipykernel6"])
def test_an_awaiting_cell_ends_and_keeps_its_variables(start, kernel, profile):
    session = start(kernel=require_kernel(kernel), profile=profile)
    session.files.put("library.py", LIBRARY).expect(201)
    session.value(PREPARE)
    for code in CELLS:
        ended = session.execute(f"n += 1\n{code}", timeout_s=0.2)
        assert (ended["status"], ended["state_lost"]) == ("timeout", False), code

    running = session.detach(f"n += 1; print('waiting', flush=True)\n{CELLS[0]}")
    wait_for(lambda: session.execution(running)["stdout"])
    session.post("/interrupt").expect(204)
    assert session.finished(running)["status"] == "interrupted"
    assert session.value("n, bystander.done()") == (len(CELLS) + 1, False)
