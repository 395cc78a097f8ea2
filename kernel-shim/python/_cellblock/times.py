"""Writes the counts in which Arrow and Polars keep times. Python's own types would lose the
nanoseconds, and refuse years before 1 or after 9999."""

from __future__ import annotations

import re
from datetime import datetime, timedelta, timezone, tzinfo

from .values import Written

NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 1000, "ns": 1}
DAY_S = 86400
EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)

# The calendar repeats after this long, and so do a zone's first offset and its last rule.
CYCLE_YEARS = 400
CYCLE_S = 146097 * DAY_S
EARLIEST_S = -4 * CYCLE_S
LATEST_S = 20 * CYCLE_S


def moment(count: int, unit: str, zone: str | None) -> str:
    seconds, nanoseconds = divmod(count * NANOSECONDS[unit], 10**9)
    cycles = min((seconds - EARLIEST_S) // CYCLE_S, 0) + max((seconds - LATEST_S) // CYCLE_S + 1, 0)
    local = EPOCH + timedelta(seconds=seconds - cycles * CYCLE_S)
    local = local.astimezone(_zone(zone)) if zone else local.replace(tzinfo=None)
    year = local.year + cycles * CYCLE_YEARS
    text = local.isoformat()
    year_text = f"{year:04}" if 0 <= year <= 9999 else f"{year:+05}"
    return Written(f"{year_text}{text[4:19]}{_fraction(nanoseconds)}{text[19:]}")


def day(days: int) -> str:
    return Written(moment(days * DAY_S, "s", None).partition("T")[0])


def time_of_day(count: int, unit: str) -> str:
    seconds, nanoseconds = divmod(count * NANOSECONDS[unit], 10**9)
    clock = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    return Written(clock + _fraction(nanoseconds))


def duration(count: int, unit: str) -> str:
    """As `str` writes a timedelta."""
    days, nanoseconds = divmod(count * NANOSECONDS[unit], DAY_S * 10**9)
    clock = time_of_day(nanoseconds, "ns").removeprefix("0")
    return Written(f"{days} day{'' if abs(days) == 1 else 's'}, {clock}" if days else clock)


def _fraction(nanoseconds: int) -> str:
    return f".{nanoseconds:09}".removesuffix("000") if nanoseconds else ""


def _zone(name: str) -> tzinfo:
    """In a zone that this machine does not know, the same instant is given in UTC."""
    import zoneinfo  # it is slow to load, and seldom needed

    offset = re.fullmatch(r"([+-])(\d\d):?(\d\d)?", name)
    try:
        if offset:
            minutes = int(offset[2]) * 60 + int(offset[3] or 0)
            return timezone(timedelta(minutes=-minutes if offset[1] == "-" else minutes))
        return zoneinfo.ZoneInfo(name)
    except (KeyError, OSError, ValueError):
        return timezone.utc
