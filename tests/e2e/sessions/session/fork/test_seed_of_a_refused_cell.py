from support import wait_for

PROCESSES = "import os; sum(name.isdigit() for name in os.listdir('/proc'))"


def test_a_cell_that_cannot_be_sent_leaves_no_seed(start):
    session = start(limits={"message_bytes": 65536})
    before = session.value(PROCESSES)
    refused = session.execute("#" * 100_000, restore_on_failure=True)
    assert (refused["status"], refused["error"]["ename"]) == ("aborted", "RequestRefused")
    wait_for(lambda: session.value(PROCESSES) == before)
