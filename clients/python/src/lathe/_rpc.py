"""Typed gRPC calls that wait for a server which is briefly away."""

import contextlib
import ipaddress
import os
import random
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import TypeVar
from urllib.parse import urlsplit

import grpc
from google.protobuf.message import Message

from lathe.errors import InvalidRequest, LatheError, QuotaSpent

PATIENCE_SECONDS = 30

M = TypeVar("M", bound=Message)
T = TypeVar("T")

_ERRORS: dict[grpc.StatusCode, type[LatheError]] = {
    grpc.StatusCode.INVALID_ARGUMENT: InvalidRequest,
    grpc.StatusCode.OUT_OF_RANGE: InvalidRequest,
    grpc.StatusCode.RESOURCE_EXHAUSTED: QuotaSpent,
}


class Service:
    """One service of `lathe.v1`, at servers that stand in for each other."""

    def __init__(
        self, name: str, urls: str, token: str | None = None, authorities: bytes | None = None
    ) -> None:
        self._channels = [
            _channel(url.strip(), authorities, bool(token)) for url in urls.split(",")
        ]
        self._current = 0
        self._prefix = f"/lathe.v1.{name}/"
        self._metadata = (("authorization", f"Bearer {token}"),) if token else ()

    def close(self) -> None:
        for channel in self._channels:
            channel.close()

    def call(self, method: str, request: Message, response: type[M]) -> M:
        def send(channel: grpc.Channel) -> M:
            rpc = channel.unary_unary(self._prefix + method, _encode, response.FromString)
            return rpc(request, metadata=self._metadata)

        return self._retry(send)

    def upload(self, method: str, requests: Iterable[Message], response: type[M]) -> M:
        def send(channel: grpc.Channel) -> M:
            rpc = channel.stream_unary(self._prefix + method, _encode, response.FromString)
            return rpc(iter(requests), metadata=self._metadata)

        return self._retry(send)

    def stream(self, method: str, request: Message, response: type[M]) -> Iterator[M]:
        """Ends early if it breaks off, so the caller must know whether to ask again."""

        def begin(channel: grpc.Channel) -> Iterator[M]:
            rpc = channel.unary_stream(self._prefix + method, _encode, response.FromString)
            messages = rpc(request, metadata=self._metadata)
            return chain(list(islice(messages, 1)), messages)

        messages = self._retry(begin, awaits_news=True)
        with contextlib.suppress(grpc.RpcError):
            yield from messages

    def _retry(self, send: Callable[[grpc.Channel], T], awaits_news: bool = False) -> T:
        """Makes a call that is safe to repeat until it is answered, or patience runs out."""
        give_up = None
        while True:
            at, began = self._current, time.monotonic()
            try:
                return send(self._channels[at])
            except grpc.RpcError as error:
                now = time.monotonic()
                # A watch may have waited long for news, and then this is another absence.
                if give_up is None or (awaits_news and now - began > PATIENCE_SECONDS):
                    give_up = now + PATIENCE_SECONDS
                if error.code() != grpc.StatusCode.UNAVAILABLE or now > give_up:
                    raise _ERRORS.get(error.code(), LatheError)(error.details()) from None
            self._current = (at + 1) % len(self._channels)
            # The pause varies, so that clients do not all come back at once.
            time.sleep(random.uniform(0.125, 0.375))


def _channel(url: str, authorities: bytes | None, has_token: bool) -> grpc.Channel:
    options = [("grpc.max_receive_message_length", -1), ("grpc.enable_http_proxy", 0)]
    scheme, _, address = url.rstrip("/").rpartition("://")
    if scheme == "https":
        return grpc.secure_channel(address, grpc.ssl_channel_credentials(authorities), options)
    if scheme not in ("", "http"):
        raise InvalidRequest(f'"{url}" is no address like http://127.0.0.1:7600')
    host = urlsplit(f"//{address}").hostname or ""
    if has_token and not _is_loopback(host) and not _allows_plaintext():
        raise InvalidRequest(
            f"the token would reach {host} in plain text; use https://, or set "
            "LATHE_ALLOW_PLAINTEXT=true if the network is safe"
        )
    return grpc.insecure_channel(address, options)


def _is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost"
    return address.is_loopback or address.is_unspecified


def _allows_plaintext() -> bool:
    """Reads the variable as `lathe` does."""
    given = os.environ.get("LATHE_ALLOW_PLAINTEXT", "").lower()
    return given not in ("", "0", "f", "false", "n", "no", "off")


def _encode(message: Message) -> bytes:
    return message.SerializeToString()
