"""Typed gRPC calls that wait for a server which is briefly away."""

import time
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import grpc
from google.protobuf.message import Message

PATIENCE_SECONDS = 30
RETRY_AFTER_SECONDS = 0.25

M = TypeVar("M", bound=Message)
T = TypeVar("T")


class LatheError(Exception):
    """A request was refused, or could not be answered."""


class InvalidRequest(LatheError):
    """The request is at fault. It has cost nothing."""


class QuotaSpent(LatheError):
    """The request does not fit what is left of the method's quota."""


_ERRORS: dict[grpc.StatusCode, type[LatheError]] = {
    grpc.StatusCode.INVALID_ARGUMENT: InvalidRequest,
    grpc.StatusCode.OUT_OF_RANGE: InvalidRequest,
    grpc.StatusCode.RESOURCE_EXHAUSTED: QuotaSpent,
}


def insist(call: Callable[[], T]) -> T:
    """Makes a call that is safe to repeat until it is answered, or patience runs out."""
    give_up = None
    while True:
        try:
            return call()
        except grpc.RpcError as error:
            give_up = give_up or time.monotonic() + PATIENCE_SECONDS
            if error.code() != grpc.StatusCode.UNAVAILABLE or time.monotonic() > give_up:
                raise _ERRORS.get(error.code(), LatheError)(error.details()) from None
        time.sleep(RETRY_AFTER_SECONDS)


class Service:
    """One service of `lathe.v1` at one address."""

    def __init__(self, name: str, address: str, token: str | None = None) -> None:
        options = [("grpc.max_receive_message_length", -1), ("grpc.enable_http_proxy", 0)]
        self.channel = grpc.insecure_channel(address.removeprefix("http://"), options)
        self._prefix = f"/lathe.v1.{name}/"
        self._metadata = (("authorization", f"Bearer {token}"),) if token else ()

    def call(self, method: str, request: Message, response: type[M]) -> M:
        send = self.channel.unary_unary(self._prefix + method, _encode, response.FromString)
        return insist(lambda: send(request, metadata=self._metadata))

    def upload(self, method: str, requests: Iterable[Message], response: type[M]) -> M:
        send = self.channel.stream_unary(self._prefix + method, _encode, response.FromString)
        return insist(lambda: send(iter(requests), metadata=self._metadata))

    def stream(self, method: str, request: Message, response: type[M]) -> Iterator[M]:
        """Raises gRPC's own errors, so read it within `insist`."""
        send = self.channel.unary_stream(self._prefix + method, _encode, response.FromString)
        return send(request, metadata=self._metadata)


def _encode(message: Message) -> bytes:
    return message.SerializeToString()
