"""A thin client for the /v1 API that hides no status."""

import ast
import json
from contextlib import contextmanager
from dataclasses import dataclass

from .files import Files


@dataclass
class Event:
    name: str
    id: str | None
    data: object


def read_events(response):
    """Yields server-sent events. A keep-alive comment comes as an event named None."""
    fields = {}
    for raw in response:
        line = raw.decode().rstrip("\n")
        if line.startswith(":"):
            yield Event(None, None, None)
        elif line:
            key, _, value = line.partition(":")
            value = value.removeprefix(" ")
            fields[key] = f"{fields[key]}\n{value}" if key in fields else value
        elif fields:
            if response.exchange:
                response.exchange.check_event(fields["event"], fields["data"])
            yield Event(fields["event"], fields.get("id"), json.loads(fields["data"]))
            fields = {}


@contextmanager
def open_response(gateway, method, path, body=None, headers=None):
    """A response whose body has not been read. Leaving the block closes the connection."""
    connection = gateway.connection()
    text = None if body is None else json.dumps(body)
    connection.request(method, gateway.base + path, text, gateway.headers(headers))
    response = connection.getresponse()
    try:
        if response.exchange and body is not None:
            response.exchange.check_request(body)
        yield response
    finally:
        response.close()
        connection.close()


class Session:
    def __init__(self, gateway, session_id):
        self.gateway = gateway
        self.id = session_id
        self.path = f"/v1/sessions/{session_id}"
        self.files = Files(gateway, self.path)

    @classmethod
    def create(cls, gateway, **body):
        return cls(gateway, gateway.post("/v1/sessions", body).expect(201).json["id"])

    @property
    def model(self):
        return self.get("").expect(200).json

    def get(self, path, **options):
        return self.gateway.get(self.path + path, **options)

    def post(self, path, body=None, **options):
        return self.gateway.post(self.path + path, body, **options)

    def execute(self, code, **body):
        return self.post("/execute", {"code": code} | body).expect(200).json

    def value(self, code, **body):
        """Runs code that must succeed, and returns the value of its last line."""
        execution = self.execute(code, **body)
        assert execution["status"] == "ok", execution["text"]
        results = [each for each in execution["outputs"] if each["output_type"] == "execute_result"]
        return ast.literal_eval(results[0]["data"]["text/plain"]) if results else None

    def fork(self, **body):
        model = self.post("/fork", body).expect(201).json
        fork = Session(self.gateway, model["id"])
        fork.not_carried = model["not_carried"]
        return fork

    def roll_back(self, name):
        return self.post(f"/checkpoints/{name}/rollback").expect(200).json

    def detach(self, code, **body):
        return self.post("/execute", {"code": code, "mode": "detach"} | body).expect(202).json["id"]

    def execution(self, execution_id, wait_s=0):
        return self.get(f"/executions/{execution_id}?wait_s={wait_s}").expect(200).json

    def finished(self, execution_id):
        return self.execution(execution_id, wait_s=60)

    @contextmanager
    def events(self, method, path, body=None, headers=None):
        with open_response(self.gateway, method, self.path + path, body, headers) as response:
            assert response.status == 200, response.read()
            yield read_events(response)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        assert self.gateway.delete(self.path).status in (204, 404)
