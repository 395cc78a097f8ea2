from contextlib import contextmanager

import pytest

from support import Gateway, Scratch
from support.languages import languages_path, require_kernel


class Notebook:
    """A session, seen through the routes that run and examine code."""

    def __init__(self, gateway, model):
        self.gateway = gateway
        self.model = model
        self.path = f"/v1/sessions/{model['id']}"

    def post(self, route, **body):
        return self.gateway.post(f"{self.path}/{route}", body)

    def execute(self, code, **options):
        return self.post("execute", code=code, **options).expect(200).json

    def run(self, code, **options):
        execution = self.execute(code, **options)
        assert execution["status"] == "ok", execution
        return execution

    def variables(self, query=""):
        listing = self.gateway.get(f"{self.path}/variables{query}").expect(200).json
        return {variable.pop("name"): variable for variable in listing["variables"]}


@pytest.fixture(scope="session")
def polyglot():
    """A gateway that has every real kernel."""
    with Scratch() as scratch:
        env = {"JUPYTER_PATH": languages_path(scratch.home / "jupyter")}
        with Gateway(scratch, env=env) as gateway:
            yield gateway


@pytest.fixture(scope="session")
def notebook_in(polyglot):
    """`with notebook_in(kernel) as notebook` makes a session, and deletes it afterwards."""

    @contextmanager
    def open_notebook(kernel):
        model = polyglot.post("/v1/sessions", {"kernel": require_kernel(kernel)}).expect(201).json
        notebook = Notebook(polyglot, model)
        yield notebook
        polyglot.delete(notebook.path).expect(204)
        polyglot.check()

    return open_notebook


@pytest.fixture(scope="session")
def python(notebook_in):
    """A session that tests share, with the data libraries imported."""
    with notebook_in("python3") as notebook:
        notebook.run(
            "import datetime as dt, decimal, duckdb, numpy as np, pandas as pd, polars as pl\n"
            "import pyarrow as pa"
        )
        yield notebook
