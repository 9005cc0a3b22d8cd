"""Just enough of protobuf's wire format to read and stretch TensorFlow's files."""

from collections.abc import Iterator


def read_varint(data: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while True:
        value |= (data[at] & 0x7F) << shift
        at, shift = at + 1, shift + 7
        if data[at - 1] < 0x80:
            return value, at


def varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + varint(value >> 7)


def fields(message: bytes) -> Iterator[tuple[int, int | bytes]]:
    """Yield each field's number and value. Fixed-width values are left out."""
    at = 0
    while at < len(message):
        tag, at = read_varint(message, at)
        if tag & 1:
            at += 4 if tag & 4 else 8
            continue
        value, at = read_varint(message, at)
        if tag & 2:
            yield tag >> 3, message[at : at + value]
            at += value
        else:
            yield tag >> 3, value


def field(number: int, value: int | bytes) -> bytes:
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + varint(len(value)) + value
