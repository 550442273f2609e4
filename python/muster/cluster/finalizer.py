"""Adds a finalizer to an object that no write in JSON can change.

The API server keeps a ResourceClaim's opaque parameters as the bytes that its creator sent, and
compares bytes when it checks that the spec is unchanged. Any write in JSON encodes them anew, so
one that came with spaces or unsorted keys is refused for good. Protobuf carries them untouched.
"""

import json
from collections.abc import Callable

from muster.cluster.client import PROTOBUF, Client
from muster.cluster.response import NOT_SENT, Response
from muster.cluster.tally import count_request

_MAGIC = b"k8s\0"
# Field numbers: the object in its envelope, its metadata, and the finalizers in that.
_OBJECT, _METADATA, _FINALIZERS = 2, 1, 14
_SIZED = 2


async def add_as_protobuf(
    client: Client, purpose: str, path: str, patch: bytes, may_send: Callable[[], bool]
) -> Response:
    """Does what a patch of `metadata.finalizers` would have done."""
    found = await client.request("GET", path, content_type=PROTOBUF)
    count_request(purpose, found.status)
    if not found.ok:
        return found._replace(body=b"the claim could not be read whole")
    try:
        body = with_finalizers(found.body, json.loads(patch)["metadata"]["finalizers"])
    except ValueError as error:
        return Response.unanswered(client.server, error)
    if not may_send():
        return NOT_SENT
    response = await client.request("PUT", path, body, PROTOBUF, patient=False)
    count_request(purpose, response.status)
    return response


def with_finalizers(envelope: bytes, finalizers: list[str]) -> bytes:
    """A message that comes twice is merged, so the object need not be decoded."""
    if not envelope.startswith(_MAGIC):
        raise ValueError("the answer is not in protobuf")
    rest, fields = envelope[len(_MAGIC) :], [_MAGIC]
    while rest:
        key, rest = _take_number(rest)
        size, rest = _take_number(rest)
        value, rest = rest[:size], rest[size:]
        if key & 7 != _SIZED or len(value) != size:
            raise ValueError("the answer's protobuf is broken")
        if key >> 3 == _OBJECT:
            added = (_field(_FINALIZERS, name.encode()) for name in finalizers)
            value += _field(_METADATA, b"".join(each for each in added if each not in value))
        fields.append(_field(key >> 3, value))
    return b"".join(fields)


def _field(number: int, value: bytes) -> bytes:
    return _number(number << 3 | _SIZED) + _number(len(value)) + value


def _number(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _number(value >> 7)


def _take_number(data: bytes) -> tuple[int, bytes]:
    value = 0
    for index, byte in enumerate(data[:10]):
        value |= (byte & 127) << 7 * index
        if byte < 128:
            return value, data[index + 1 :]
    raise ValueError("the answer's protobuf is broken")
