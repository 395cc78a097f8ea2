"""Searches a jail's text files, line by line. sessions/session/ops/search.c runs it.

It reads {"pattern", "path", "glob", "literal", "ignore_case", "max_matches", "max_bytes",
"seconds", "mounts"}, and writes {"matches", "truncated"} or {"error", "is_absent"}.
"""

from __future__ import annotations

import codecs
import io
import json
import os
import re
import signal
import stat
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from typing import Any

HOME = "/home/user"
SKIPPED = {
    *(".git", ".hg", ".svn", ".cache", ".local", ".npm", ".venv", ".tox", "node_modules"),
    *("__pycache__", ".ipynb_checkpoints", ".mypy_cache", ".pytest_cache", ".ruff_cache"),
}
SNIFF_BYTES = 8192
MAX_LINE = 1 << 24  # a longer one is searched in parts
MAX_SHOWN = 300
GLOB_PARTS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
POSIX_CLASS = r"\[:(alnum|alpha|blank|digit|lower|punct|space|upper|word|xdigit):\]"


class TimeIsUp(Exception):
    pass


def translate_glob(glob: str) -> str:
    def translate(match: re.Match[str]) -> str:
        part = match[0]
        if len(part) > 2 and part[0] == "{":
            return "(?:{})".format("|".join(map(translate_glob, part[1:-1].split(","))))
        if len(part) > 2 and part[0] == "[":
            return "[^" + part[2:] if part[1] == "!" else part
        return GLOB_PARTS.get(part) or re.escape(part)

    return re.sub(r"\*\*/?|\{[^{}]+\}|\[[^\]]+\]|.", translate, glob, flags=re.S)


def list_ignored(directory: str) -> set[str]:
    """What git ignores beneath it. Nothing if there is no git, or all of it is ignored."""
    command = ["git", "-c", "safe.directory=*", "-c", "core.fsmonitor=false", "ls-files", "-z"]
    command += ["--others", "--ignored", "--exclude-standard", "--directory"]
    try:
        listed = subprocess.run(command, cwd=directory, capture_output=True, check=False).stdout
    except OSError:
        return set()
    names = os.fsdecode(listed).split("\0")[:-1]
    return set() if "./" in names else {os.path.join(directory, n.rstrip("/")) for n in names}


def walk(top: str) -> Iterator[str]:
    """In the order of the names. Only `top` itself may be a link."""
    ignored: set[str] = set()
    left = [(top, os.path.isdir(top))]
    while left:
        path, is_directory = left.pop()
        if not is_directory:
            yield path
            continue
        if path == top or os.path.lexists(os.path.join(path, ".git")):
            ignored |= list_ignored(path)
        try:
            with os.scandir(path) as entries:
                found = [
                    (each.path, each.is_dir())
                    for each in entries
                    if not each.is_symlink() and not (each.name in SKIPPED and each.is_dir())
                ]
        except OSError:
            continue
        left += sorted((each for each in found if each[0] not in ignored), reverse=True)


def read_lines(path: str) -> Iterator[tuple[int, str]]:
    """None, unless it is a regular file of text that can be read."""
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY), "rb") as file:
            if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                return
            start = file.read(SNIFF_BYTES)
            is_wide = start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
            if b"\0" in start and not is_wide:
                return
            file.seek(0)
            text = io.TextIOWrapper(file, "utf-16" if is_wide else "utf-8-sig", "replace", "\n")
            number = 1
            for line in iter(partial(text.readline, MAX_LINE), ""):
                yield number, line.rstrip("\r\n")
                number += line[-1] == "\n"
    except OSError:
        return


def shorten(line: str, at: int) -> str:
    start = max(0, min(at - MAX_SHOWN // 3, len(line) - MAX_SHOWN))
    end = start + MAX_SHOWN
    return "…" * (start > 0) + line[start:end].replace("\0", "\ufffd") + "…" * (end < len(line))


def spell(path: str) -> str:
    """As the file routes do."""
    path = path[len(HOME) + 1 :] if path.startswith(HOME + "/") else path
    path = "~/" + path if path.partition("/")[0] == "~" else path
    return path.encode(errors="replace").decode()


def choose_files(tops: list[str], glob: str) -> Iterator[str]:
    excludes = glob.startswith("!")
    glob = glob[excludes:] or "*"
    glob = glob[2:] if glob.startswith("./") else glob if "/" in glob[:-1] else f"**/{glob}"
    fits = re.compile(translate_glob(glob + "**" * glob.endswith("/")), re.S).fullmatch
    for top in tops:
        for path in walk(top):
            spellings = path[len(top) :].lstrip("/"), spell(path), path
            if [path] == tops or any(map(fits, spellings)) != excludes:
                yield path


def find(request: dict[str, Any], tops: list[str]) -> Iterator[dict[str, Any]]:
    pattern = re.escape(request["pattern"]) if request["literal"] else request["pattern"]
    search = re.compile(pattern, re.I if request["ignore_case"] else 0).search
    for path in choose_files(tops, request["glob"]):
        for number, line in read_lines(path):
            match = search(line)
            if match:
                yield {"path": spell(path), "line": number, "text": shorten(line, match.start())}


def outermost(paths: list[str]) -> list[str]:
    return [
        path
        for path in dict.fromkeys(paths)
        if not any(path.startswith(other + "/") for other in paths)
    ]


def find_fault(pattern: str, is_literal: bool) -> str | None:
    """In a pattern that would be accepted, and then miss the lines that it is meant for."""
    if "\n" in pattern:
        return '"pattern" is matched against one line at a time, so it cannot hold a line break'
    if not is_literal and re.search(POSIX_CLASS, pattern):
        return r'"pattern" is a Python regex, without [:classes:]; use \s, \d, \w or a range'
    return None


def encode(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()


def give_up(*_: object) -> None:
    raise TimeIsUp


def answer(request: dict[str, Any]) -> dict[str, Any]:
    path = request["path"]
    top = os.path.normpath(os.path.join(HOME, path[2:] if path.split("/")[0] == "~" else path))
    if not os.path.exists(top):
        return {"error": f'"{path[:512]}" does not exist', "is_absent": True}
    fault = find_fault(request["pattern"], request["literal"])
    if fault:
        return {"error": fault}
    tops = [top] if path else outermost([HOME, *request["mounts"]])
    matches: list[dict[str, Any]] = []
    room = request["max_bytes"] - len(encode({"matches": [], "truncated": False}))
    signal.signal(signal.SIGALRM, give_up)
    try:
        try:
            signal.setitimer(signal.ITIMER_REAL, request["seconds"])
            for match in find(request, tops):
                room -= len(encode(match)) + 1
                if room < 0 or len(matches) == request["max_matches"]:
                    return {"matches": matches, "truncated": True}
                matches.append(match)
        finally:
            signal.signal(signal.SIGALRM, signal.SIG_IGN)
    except TimeIsUp:
        return {"matches": matches, "truncated": True}
    except (re.error, OverflowError, RecursionError) as error:
        return {"error": f'"pattern" or "glob" is malformed: {error}; "literal" takes plain text'}
    return {"matches": matches, "truncated": False}


sys.stdout.buffer.write(encode(answer(json.load(sys.stdin.buffer))))
