"""Turns what was asked for into conda's specs, and files of requirements for uv."""

from __future__ import annotations

import importlib
import re
from dataclasses import dataclass, field
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from build_packages import tools
from build_packages.tools import HOME, Failure

_ONLY_INDEXES = "packages come only from the operator's indexes"

# A line of a requirements file may name other sources, which are passed over, or tune the resolver.
_SOURCES = re.compile(r"-[if]|--(index-url|extra-index-url|find-links|trusted-host|no-index)\b")
_TUNING = re.compile(r"--(hash|pre|only-binary|no-binary|prefer-binary|require-hashes)\b")
_PROJECT = re.compile(r"(-e\s*|--editable[\s=]+)(file:)?[^:@]*$|(file:)?\.\.?(/|/?\[[^]]*\])?$")
_ARCHIVE = re.compile(r"\.(whl|zip|tar\.\w+|tgz|conda)$")
_CONDA_SPEC = re.compile(r"\w[\w.\-+*=<>!~,| ]*", re.ASCII)


@dataclass
class Wishes:
    files: list[str] = field(default_factory=list)
    constraints: list[str] = field(default_factory=list)
    conda: list[str] = field(default_factory=list)
    python: SpecifierSet | None = None

    def add_file(self, text: str, constrains: bool = False) -> None:
        """uv reads it. This only keeps it to the indexes."""
        lines = _clean(text).replace("\\\n", " ").split("\n")
        kept = [line for each in lines if (line := _check_line(each))]
        if kept:
            paths = self.constraints if constrains else self.files
            path = HOME / f"{'constraints' if constrains else 'requirements'}-{len(paths) + 1}.txt"
            path.write_text("\n".join(kept) + "\n", encoding="utf-8")
            paths.append(str(path))

    def add_conda(self, spec: str) -> None:
        channel, _, plain = spec.strip().rpartition("::")
        if channel and not _is_own_channel(channel):
            raise Failure(f'"{spec}" names a channel, and {_ONLY_INDEXES}')
        if not _CONDA_SPEC.fullmatch(plain) or _ARCHIVE.search(plain):
            raise Failure(f'"{spec}" is not the name of a conda package, with versions')
        self.conda.append(plain)


def _clean(text: str) -> str:
    text = text.lstrip("\ufeff").replace("\u00a0", " ")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _check_line(whole: str) -> str:
    line = re.sub(r"(^|\s)#.*", "", whole).strip()
    if _SOURCES.match(line):
        tools.say(f"Passing over {line.split()[0].split('=')[0][:20]}: {_ONLY_INDEXES}")
        return ""
    if _PROJECT.match(line):
        tools.say(f'Passing over "{line[:100]}" and its dependencies: {_ONLY_INDEXES}')
        return ""
    text, *options = re.split(r"(?:^|\s+)(?=--)", line)
    if text.startswith("-") or not all(map(_TUNING.match, options)):
        raise Failure(f'"{line[:200]}" cannot be followed: {_ONLY_INDEXES}')
    try:
        if text and (Requirement(text).url or _ARCHIVE.search(Requirement(text).name)):
            raise Failure(f'"{text[:200]}" names a URL or a file, and {_ONLY_INDEXES}')
    except InvalidRequirement as error:
        why = str(error).splitlines()[0]
        raise Failure(f'"{text[:200]}" is not a name with versions: {why}') from None
    return line


def _is_own_channel(channel: str) -> bool:
    urls = [each.rstrip("/") for each in tools.setting("channels")]
    return any(channel.rstrip("/") in (url, url.rpartition("/")[2]) for url in urls)


def _strings(value: Any, what: str) -> list[str]:
    if not isinstance(value, list) or not all(isinstance(each, str) for each in value):
        raise Failure(f"{what} must be a list of strings")
    return value


def _library(purpose: str, *names: str) -> Any:
    for name in names:
        try:
            return importlib.import_module(name)
        except ImportError:
            continue
    raise Failure(f"to read {purpose}, the kernel needs the module {names[0]}")


def _add_environment(wishes: Wishes, text: str) -> None:
    yaml = _library("environment.yml", "yaml")
    try:
        document = yaml.safe_load(re.sub(r"(?m)[ \t]+$", "", _clean(text)))
    except yaml.YAMLError as error:
        raise Failure(f"environment.yml: {error}") from None
    if not isinstance(document, dict) or not isinstance(document.get("dependencies"), list):
        raise Failure('environment.yml has no list of "dependencies"')
    for channel in _strings(document.get("channels") or [], 'environment.yml\'s "channels"'):
        if channel not in ("defaults", "nodefaults") and not _is_own_channel(channel):
            tools.say(f"Passing over the channel {channel}: {_ONLY_INDEXES}")
    for each in document["dependencies"]:
        if isinstance(each, dict) and list(each) == ["pip"]:
            wishes.add_file("\n".join(_strings(each["pip"] or [], 'environment.yml\'s "pip"')))
        elif each is not None:
            wishes.add_conda(str(each))


def _add_script(wishes: Wishes, text: str) -> None:
    """PEP 723: TOML in comments, up to the last closing line of the run that they form."""
    toml = _library("a script's block", "tomllib", "tomli", "pip._vendor.tomli")
    lines = [line.rstrip() for line in _clean(text).split("\n")]
    if "# /// script" not in lines:
        return
    body = lines[lines.index("# /// script") + 1 :]
    body = body[: next((at for at, line in enumerate(body) if line[:2] not in ("#", "# ")), None)]
    if "# ///" not in body:
        raise Failure('the script\'s block does not end with "# ///"')
    end = len(body) - 1 - body[::-1].index("# ///")
    try:
        block = toml.loads("\n".join(line[2:] for line in body[:end]))
        wishes.python = SpecifierSet(str(block.get("requires-python", "")))
    except (toml.TOMLDecodeError, InvalidSpecifier) as error:
        raise Failure(f"the script's block: {error}") from None
    wishes.add_file("\n".join(_strings(block.get("dependencies", []), '"dependencies"')))


def gather(asked: list[dict[str, Any]]) -> Wishes:
    wishes = Wishes()
    for wish in asked:
        for text in ("\n".join(wish.get("pip", [])), *wish.get("requirements", [])):
            wishes.add_file(text)
        for text in wish.get("constraints", []):
            wishes.add_file(text, constrains=True)
        for spec in wish.get("conda", []):
            wishes.add_conda(spec)
        if "environment" in wish:
            _add_environment(wishes, wish["environment"])
        if "script" in wish:
            _add_script(wishes, wish["script"])
    return wishes
