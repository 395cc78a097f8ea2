"""The recipe, and running the resolvers that it names."""

from __future__ import annotations

import collections
import functools
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

HOME = Path("/run/cellblock-packages")  # as in sessions/environment/packages.c
ENV = HOME / "env"

_MAX_REASON = 850  # bytes; the gateway has room for no more
_REASON_STARTS = re.compile(r"\s*(error|critical|×)", re.IGNORECASE)
_UNREACHABLE = re.compile(r"Failed to fetch|Download error|Transfer finalized, status: 5\d\d")
_BUNDLES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt")


class Failure(Exception):
    def __init__(self, reason: str, is_temporary: bool = False) -> None:
        super().__init__(reason)
        self.is_temporary = is_temporary


@functools.cache
def recipe() -> Any:
    return json.loads((HOME / "recipe.json").read_bytes())


def setting(name: str) -> Any:
    return recipe()["setting"][name]


def has(tool: str) -> bool:
    return tool in recipe()["tools"]


def say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def _variables() -> dict[str, str]:
    """An index may be on the host's loopback, which only the proxy reaches. /tmp is memory."""
    variables = {name: text for name, text in os.environ.items() if name.lower() != "no_proxy"}
    (HOME / "tmp").mkdir(exist_ok=True)
    variables.update(TMPDIR=str(HOME / "tmp"), NO_COLOR="1", UV_NO_WRAP="1")
    for bundle in filter(os.path.isfile, _BUNDLES):
        variables.setdefault("SSL_CERT_FILE", bundle)
        variables.setdefault("MAMBA_SSL_VERIFY", variables["SSL_CERT_FILE"])
    return variables


def _explain(lines: list[str]) -> Failure:
    """A long reason says what failed at its start, and why at its end."""
    first = next((at for at, line in enumerate(lines) if _REASON_STARTS.match(line)), 0)
    text = "\n".join(lines[first:]).strip()
    data = text.encode()
    if len(data) > _MAX_REASON:
        data = data[: _MAX_REASON // 3] + b"\n...\n" + data[-_MAX_REASON * 2 // 3 :]
    return Failure(data.decode(errors="ignore"), bool(_UNREACHABLE.search(text)))


def _read_log(output: str) -> list[str]:
    """With --json, micromamba puts its reasons there."""
    try:
        return [each["message"] for each in json.loads(output)["log_history"]]
    except (ValueError, LookupError, TypeError):
        return output.splitlines()


def run(tool: str, *arguments: str, is_quiet: bool = False) -> tuple[str, list[str]]:
    """Its standard output, and the lines of its standard error, passed on as they come."""
    if not has(tool):
        raise Failure(f"{tool} is not installed: the operator must put it on the gateway's PATH")
    lines: collections.deque[str] = collections.deque(maxlen=10_000)
    with tempfile.TemporaryFile() as file:
        with subprocess.Popen(
            [recipe()["tools"][tool], *arguments],
            stdin=subprocess.DEVNULL,
            stdout=file,
            stderr=subprocess.PIPE,
            env=_variables(),
            cwd=HOME,
            encoding="utf-8",
            errors="replace",
        ) as process:
            for line in filter(str.strip, process.stderr or ()):
                lines.append(line.rstrip())
                if not is_quiet:
                    say(lines[-1])
        file.seek(0)
        output = file.read().decode(errors="replace")
    if process.returncode < 0:
        raise Failure(f"{tool} was killed, perhaps by one of the profile's build_limits")
    if process.returncode:
        raise _explain([*lines, *_read_log(output)] or [f"{tool} failed, and did not say why"])
    return output, list(lines)
