"""A connection for asyncio, on httpx."""

import ssl
from collections.abc import AsyncIterator, Mapping

try:
    import httpx
except ImportError as error:
    raise ImportError("AsyncClient needs httpx: pip install httpx") from error

from ._connections import MAX_IDLE_S, Address, Body, Head, lost

NETWORK_ERRORS = (httpx.TransportError, ssl.SSLError)  # httpx lets the second pass


class AsyncConnection:
    """A bare transport reads no proxy settings, keeps no cookies and follows no redirects. Each has
    one connection, because httpx's pool looks at all of its own for every request."""

    def __init__(self, address: Address) -> None:
        self._address = address
        scheme = "https" if address.tls else "http"
        self._origin = httpx.URL(scheme=scheme, host=address.host, port=address.port)
        self._timeouts = httpx.Timeout(address.timeout_s).as_dict()
        self._transport = httpx.AsyncHTTPTransport(
            verify=address.tls or False,  # for plain HTTP, which needs no certificates loaded
            uds=address.socket_path,
            limits=httpx.Limits(keepalive_expiry=MAX_IDLE_S),
        )
        self._response: httpx.Response | None = None
        self._chunks: AsyncIterator[bytes] | None = None

    async def send(self, method: str, target: str, headers: Mapping[str, str], body: Body) -> Head:
        request = httpx.Request(
            method,
            self._origin,
            headers={"Accept-Encoding": "identity", **headers},
            content=body,
            extensions={"timeout": self._timeouts, "target": target.encode()},
        )
        try:
            self._response = response = await self._transport.handle_async_request(request)
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            raise self._address.unreachable(error) from error
        except httpx.LocalProtocolError:
            raise ValueError("a header has a name or a value that HTTP cannot carry") from None
        except NETWORK_ERRORS as error:
            raise lost(error) from error
        self._chunks = response.aiter_raw()
        return Head(response.status_code, response.reason_phrase, response.headers)

    async def read(self) -> bytes:
        assert self._chunks
        try:
            return await anext(self._chunks, b"")
        except NETWORK_ERRORS as error:
            raise lost(error) from error

    async def close(self) -> None:
        await self._transport.aclose()
