"""Says how to get a package, when an import fails or pip is refused, and how to get a file."""

from __future__ import annotations

import os
import re
import shlex
import sys
from typing import Any

_DISTRIBUTIONS = {
    "bs4": "beautifulsoup4",
    "cv2": "opencv-python-headless",
    "docx": "python-docx",
    "dotenv": "python-dotenv",
    "fitz": "pymupdf",
    "PIL": "pillow",
    "pptx": "python-pptx",
    "skimage": "scikit-image",
    "sklearn": "scikit-learn",
    "yaml": "pyyaml",
}

# As in kernel-shim/proxy/connection.c.
_NOT_ALLOWED = re.compile(r"may not reach that host; add (\S+) to")
_PRIVATE = "by adding it to allow_private"


def _how_to_get(package: str) -> str:
    if os.environ.get("CELLBLOCK_FIXED_PACKAGES"):
        return f'ask the operator to add "{package}" to the profile\'s "packages"'
    return (
        f'start a session with "packages": ["{package}"] '
        f"(--with {package} on the command line, KERNEL_PACKAGES from Jupyter)"
    )


def on_failed_import(error: BaseException | None) -> str | None:
    """One line, for an error that a package from an index could cure."""
    name = getattr(error, "name", None) if isinstance(error, ModuleNotFoundError) else None
    is_ours = name in getattr(sys, "stdlib_module_names", ())
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII) or is_ours:
        return None
    return f"cellblock: if {name} is a package, {_how_to_get(_DISTRIBUTIONS.get(name, name))}."


def on_missing_file(error: BaseException | None) -> str | None:
    """One line, for a file that may lie beside the notebook, in a folder that is not shared."""
    folder = os.environ.get("KERNEL_UNSHARED_DIR")
    if not folder or not isinstance(error, FileNotFoundError):
        return None
    name = error.filename if isinstance(error.filename, (str, os.PathLike)) else ""
    path = os.path.abspath(name)
    if not any(f"{path}/".startswith(f"{place}/") for place in (folder, os.getcwd())):
        return None
    quoted = shlex.quote(folder)
    return (
        f"cellblock: this kernel's jail cannot see the files beside the notebook. Open them with "
        f"`cellblock lab {quoted}`, or start the gateway with `--mount {quoted}:/project`."
    )


def add_to_tracebacks(shell_class: Any) -> None:
    show = shell_class._showtraceback

    def show_with_advice(shell: Any, kind: Any, error: Any, lines: list[str]) -> Any:
        advice = on_failed_import(error) or on_missing_file(error)
        return show(shell, kind, error, [*lines, advice] if advice else lines)

    shell_class._showtraceback = show_with_advice


def _explain_refusal(reason: str) -> str | None:
    found = _NOT_ALLOWED.search(reason)
    if not found:
        return reason if _PRIVATE in reason else None
    hosts = [found[1], *(["files.pythonhosted.org:443"] if found[1] == "pypi.org:443" else [])]
    listed = ", ".join(f'"{each}"' for each in hosts)
    return (
        f"this session may not reach {found[1]}. Either {_how_to_get('NAME')}, or allow pip's "
        f'hosts with "network": {{"allow": [{listed}]}} (--allow-host).'
    )


def watch_pip() -> None:
    """pip would retry the proxy's refusal five times, and then say that nothing matches. It takes
    this error of its own as final, and goes on to any other index."""
    from http.client import HTTPResponse

    read_status: Any = getattr(HTTPResponse, "_read_status", None)
    told: set[str] = set()

    def read_and_check(response: HTTPResponse) -> Any:
        version, status, reason = read_status(response)
        notice = _explain_refusal(reason.strip()) if status == 403 else None
        errors = sys.modules.get("pip._internal.exceptions")
        if not notice or not hasattr(errors, "NetworkConnectionError"):
            return version, status, reason
        if notice not in told:
            told.add(notice)
            print(f"cellblock: {notice}", file=sys.stderr, flush=True)
        raise getattr(errors, "NetworkConnectionError")(reason.strip())  # noqa: B009

    if read_status:
        setattr(HTTPResponse, "_read_status", read_and_check)  # noqa: B010
