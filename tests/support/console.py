"""What the tests of the console share."""

import re


def keep_output_private(scratch):
    """The next gateway then prints a link that signs in."""
    (scratch.path / f"{len(scratch.processes)}-cellblock.out").touch(0o600)


def printed_link(gateway):
    link = re.compile(r"open the console.*\n\n  (http\S+)\n")
    return gateway.process.wait_until(lambda: link.search(gateway.process.stdout), "the link")[1]
