"""Closes the ways from a JupyterLab page to this machine.

A kernel's HTML and JavaScript run in the page, so whatever the page may ask of the server, a kernel
may too. Files, kernels and terminals go to the gateway. This deals with the rest.
"""

import json
import os
import re
import site
import sys
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import jupyterlab  # type: ignore[import-untyped]
from jupyter_core.paths import jupyter_config_path, jupyter_path
from jupyter_server.base.handlers import APIHandler
from jupyter_server.nbconvert.handlers import NbconvertFileHandler
from tornado import web
from tornado.httputil import HTTPServerRequest
from tornado.routing import Matcher

import cellblock

# The others hand the notebook to LaTeX, pandoc, Inkscape or a browser.
EXPORTS = {
    "html": "text/html",
    "markdown": "text/markdown",
    "script": "text/plain",
    "slides": "text/html",
}

# Their routes are closed, or have nothing to tell.
IDLE_PLUGINS = [
    "@jupyterlab/apputils-extension:announcements",
    "@jupyterlab/extensionmanager-extension",
    "@jupyterlab/pluginmanager-extension",
]

# JupyterLab joins both halves of a setting's name, PACKAGE:PLUGIN, to a directory of this machine.
LEADS_OUT = re.compile(r"[/:](/|\.\.([/:]|$))")


def find_exposed(folder: Path) -> Path | None:
    """A place that this server takes code or settings from, and that kernels could change."""
    places = [sys.prefix, sys.base_prefix, site.getusersitepackages(), *sys.path]
    places += [*jupyter_path(), *jupyter_config_path()]
    places += [os.path.dirname(file) for file in (cellblock.__file__, jupyterlab.__file__)]
    for place in map(Path, places):
        # A link on the way there could be replaced, too.
        if any(step.resolve().is_relative_to(folder) for step in (place, *place.parents)):
            return place
    # The prefix may be /usr, and that holds more than Python.
    return next((p for p in map(Path, places[2:]) if folder.is_relative_to(p.resolve())), None)


class _PlainNotebooks:
    """What an export sees of the contents manager."""

    def __init__(self, contents: Any) -> None:
        self._contents = contents

    async def get(self, path: str) -> Any:
        model = await self._contents.get(path, type="notebook")
        language = model["content"].metadata.get("language_info", {})
        # nbconvert would import and call whatever this names.
        if language.get("nbconvert_exporter") != "python":
            language.pop("nbconvert_exporter", None)
        return model


class ExportHandler(NbconvertFileHandler):
    @property
    def contents_manager(self) -> Any:
        return _PlainNotebooks(super().contents_manager)


class ExportsHandler(APIHandler):
    @web.authenticated
    def get(self) -> None:
        self.finish(json.dumps({name: {"output_mimetype": kind} for name, kind in EXPORTS.items()}))


class ClosedHandler(APIHandler):
    async def prepare(self, **_: Any) -> None:
        raise web.HTTPError(403, "cellblock lab does not run this outside the jail")


class LeadingOut(Matcher):
    """A path with an absolute or upward part, unless the gateway is to resolve it."""

    def match(self, request: HTTPServerRequest) -> dict[str, Any] | None:
        is_gateways = request.path.startswith(("/api/contents/", "/files/", "/nbconvert/"))
        is_page = request.path.startswith(("/lab/tree/", "/lab/workspaces/", "/doc/"))
        leads_out = LEADS_OUT.search(unquote(request.path))
        return {} if leads_out and not is_gateways and not is_page else None


ROUTES = [
    (LeadingOut(), ClosedHandler),
    (rf"/nbconvert/(?P<format>{'|'.join(EXPORTS)})(?P<path>/.+)", ExportHandler),
    ("/api/nbconvert", ExportsHandler),
    ("/nbconvert/.*", ClosedHandler),
    ("/lab/api/(?:build|extensions|plugins).*", ClosedHandler),
]
