"""A jail starts whatever flags the host has locked on the mounts that it builds on."""

import pytest

from support.limits import findings, on_altered_host


@pytest.mark.parametrize("user", ["root"])
@pytest.mark.parametrize("flags", ["noatime", "strictatime", "relatime,nodiratime"])
def test_a_jail_starts_with_any_access_time_flags(scratch, flags):
    places = "/proc /sys /dev /"
    on_altered_host(
        scratch, f"for m in {places}; do mount -o remount,bind,{flags} $m || exit; done"
    )

    assert findings(scratch)[1]["jail"] == "on"
