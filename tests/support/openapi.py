"""Holds each exchange with /v1 to docs/openapi.yaml. Schemas are compiled when first needed."""

import json
import re
from functools import cache
from urllib.parse import parse_qs

import fastjsonschema
import yaml

from .host import ROOT

METHODS = ("get", "put", "post", "patch", "delete")
PROBLEM = {"content": {"application/json": {"schema": {"$ref": "#/components/schemas/Problem"}}}}

_validators = {}


@cache
def document():
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    return yaml.load((ROOT / "docs/openapi.yaml").read_text(), loader)


def resolve(node):
    if "$ref" not in node:
        return node
    target = document()
    for key in node["$ref"].split("/")[1:]:
        target = target[key]
    return target


@cache
def operations():
    """By (method, path template)."""
    return {
        (method.upper(), template): item[method]
        for template, item in document()["paths"].items()
        for method in METHODS
        if method in item
    }


@cache
def _pattern(template):
    return re.compile(re.sub(r"{\w+}", "[^/]+", template.replace("/{path}", "(/.*)?")) + "/?")


def _find_operation(method, path):
    path = re.sub("/+", "/", path)
    for (own_method, template), operation in operations().items():
        if own_method == method and _pattern(template).fullmatch(path):
            return operation
    return None


def validate(schema, value, what):
    """`schema` is a part of the document."""
    if id(schema) not in _validators:
        whole = {"allOf": [schema], "components": json.loads(json.dumps(document()["components"]))}
        _validators[id(schema)] = fastjsonschema.compile(whole, use_default=False)
    try:
        _validators[id(schema)](value)
    except fastjsonschema.JsonSchemaValueException as error:
        message = f"{what} departs from docs/openapi.yaml: {error.message} in {value!r:.2000}"
        raise AssertionError(message) from None


def _parse(text):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(text, parse_constant=refuse)


class Exchange:
    """What the document says of a request and its reply. Making one checks the reply's head."""

    def __init__(self, method, target, status, headers):
        path, _, query = target.partition("?")
        self._name = f"{method} {path} ({status})"
        self._has_body = method != "HEAD"
        self._is_accepted = status < 300
        self._operation = _find_operation("GET" if method == "HEAD" else method, path)
        if self._operation:
            responses = self._operation["responses"]
            self._require(str(status) in responses or status >= 400, "status")
            response = resolve(responses.get(str(status), responses["default"]))
        else:
            self._require(status >= 400, "route")
            response = PROBLEM

        for name, header in response.get("headers", {}).items():
            assert name in headers or not resolve(header).get("required"), f"{self._name}: {name}"
        content = response.get("content", {None: {}})
        media_type = headers.get_content_type() if "Content-Type" in headers else None
        self._require(media_type in content or "*/*" in content, f"type {media_type}")
        self._media = content.get(media_type, {})
        if self._is_accepted:
            known = {resolve(each)["name"] for each in self._operation.get("parameters", [])}
            for name in parse_qs(query):
                self._require(name in known or name == "token", f"parameter {name}")

    def _require(self, is_described, what):
        assert is_described, f"{self._name}: docs/openapi.yaml lacks this {what}"

    def check_request(self, body):
        """A JSON body that the gateway accepted must be one that the document allows."""
        if not self._is_accepted:
            return
        content = resolve(self._operation.get("requestBody", {})).get("content", {})
        if "application/json" in content:
            given = {key: value for key, value in body.items() if value is not None}
            validate(content["application/json"]["schema"], given, f"the request of {self._name}")

    def check_body(self, body):
        if self._has_body and "schema" in self._media and "x-events" not in self._media:
            validate(self._media["schema"], _parse(body.decode()), self._name)

    def check_event(self, name, data):
        self._require(name in self._media["x-events"], f"event {name}")
        validate(self._media["x-events"][name], _parse(data), f"the event {name} of {self._name}")
