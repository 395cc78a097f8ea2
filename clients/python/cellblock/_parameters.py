"""Writes Python's values as a SQL cell's parameters, so that each is bound as what it is."""

import base64
import datetime
import numbers
import uuid
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

Parameters = Sequence[Any] | Mapping[str, Any]


def _encode(value: Any) -> Any:
    if value is None or isinstance(value, bool | str):
        return value
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, Decimal):
        return {"$decimal": format(value, "f")}  # the gateway refuses NaN and the infinities
    if isinstance(value, float):
        return {"$double": repr(float(value))}
    if isinstance(value, datetime.datetime):
        return {"$timestamp": value.isoformat()}
    if isinstance(value, datetime.date):
        return {"$date": value.isoformat()}
    if isinstance(value, datetime.time):
        return {"$time": value.isoformat()}
    if isinstance(value, uuid.UUID):
        return {"$uuid": str(value)}
    if isinstance(value, bytes | bytearray | memoryview):
        return {"$blob": base64.b64encode(value).decode()}
    if isinstance(value, Mapping):
        return {key: _encode(item) for key, item in value.items()}
    if isinstance(value, Sequence):
        return [_encode(item) for item in value]
    if hasattr(value, "tolist"):  # NumPy's scalars and arrays
        return _encode(value.tolist())
    raise TypeError(f"a {type(value).__name__} cannot be a SQL parameter")


def encode_parameters(parameters: Parameters | None) -> Any:
    return _encode(parameters)
