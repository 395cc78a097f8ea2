"""The harness checks every reply against docs/openapi.yaml. These check the document and that."""

import json
import re
from email.message import Message

import pytest

from support import ROOT
from support.openapi import METHODS, Exchange, document, operations, resolve

ROUTE = re.compile(r'\{\s*"([A-Z*]+)",\s*"(/v1/[^"]*)"')
SESSION = "/v1/sessions/0"
PAGE = {"sessions": [], "next": None}


def nodes(node):
    if isinstance(node, dict):
        yield node
    if isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from nodes(child)


def exchange(method, target, status, content_type="application/json"):
    headers = Message()
    headers["Content-Type"] = content_type
    return Exchange(method, target, status, headers)


def test_the_document_has_the_routes_of_the_source_and_no_others():
    source = "".join(file.read_text() for file in (ROOT / "gateway").rglob("*.c"))
    routes = {
        (method.upper(), path.replace("...}", "}"))
        for given, path in ROUTE.findall(source)
        for method in (METHODS if given == "*" else [given])
    }
    assert routes == set(operations())


def test_every_reference_leads_somewhere_and_every_component_is_used():
    references = {node["$ref"] for node in nodes(document()) if "$ref" in node}
    components = {
        f"#/components/{kind}/{name}"
        for kind, members in document()["components"].items()
        for name in members
        if kind != "securitySchemes"
    }
    assert references == components


def test_operations_have_distinct_names_and_declare_their_path_s_parameters():
    names = [operation["operationId"] for operation in operations().values()]
    assert len(set(names)) == len(names)
    for template, item in document()["paths"].items():
        declared = [resolve(parameter)["name"] for parameter in item.get("parameters", [])]
        assert declared == re.findall(r"{(\w+)}", template)


def test_objects_are_closed_but_for_an_output_s_metadata():
    objects = [node for node in nodes(document()) if node.get("properties") and "type" in node]
    unclosed = [node for node in objects if node.get("additionalProperties") is not False]
    assert unclosed == [document()["components"]["schemas"]["OutputMetadata"]]


def test_real_replies_go_through_the_check(gateway, monkeypatch):
    page = operations()["GET", "/v1/workspaces"]["responses"]["200"]["content"]["application/json"]
    gateway.get("/v1/workspaces").expect(200)
    monkeypatch.setitem(page, "schema", document()["components"]["schemas"]["Listing"])
    with pytest.raises(AssertionError, match=r"must contain.*files"):
        gateway.get("/v1/workspaces")


@pytest.mark.parametrize(
    ("method", "target", "status", "body", "complaint"),
    [
        ("GET", "/v1/sessions", 200, PAGE | {"total": 0}, "total"),
        ("GET", "/v1/sessions", 200, {"sessions": []}, "next"),
        ("GET", "/v1/sessions", 200, PAGE | {"next": 1}, "next must be string"),
        ("GET", "/v1/sessions", 200, PAGE | {"next": float("nan")}, "not JSON"),
        ("GET", "/v1/sessions", 202, PAGE, "this status"),
        ("GET", "/v1/sessions?colour=red", 200, PAGE, "parameter colour"),
        ("GET", "/v1/sessions", 409, {"message": "m", "reason": "conflict"}, "reason"),
        ("GET", "/v1/other", 200, {}, "this route"),
        ("POST", "/v1/sessions", 201, {}, "Location"),
        ("DELETE", SESSION, 204, {}, "type application/json"),
    ],
)
def test_a_reply_that_departs_from_the_document_fails(method, target, status, body, complaint):
    with pytest.raises(AssertionError, match=complaint):
        exchange(method, target, status).check_body(json.dumps(body).encode())


def test_so_does_an_event_or_an_accepted_request():
    events = exchange("POST", "/v1/execute", 200, "text/event-stream")
    with pytest.raises(AssertionError, match="event other"):
        events.check_event("other", "{}")
    with pytest.raises(AssertionError, match="event output"):
        events.check_event("output", '{"output_type": "stream"}')
    with pytest.raises(AssertionError, match="colour"):
        events.check_request({"code": "", "colour": "red"})
