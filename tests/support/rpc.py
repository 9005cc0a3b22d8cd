"""Any call of our gRPC services, from the descriptions in proto/."""

import functools
import tempfile
from pathlib import Path
from typing import Any

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from grpc_tools import protoc

from tests.support.processes import ROOT

DIRECT = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]


@functools.cache
def described() -> tuple[Any, list[str]]:
    """Return the pool of descriptions, and the name of every method, as "Query.Jobs"."""
    pool = descriptor_pool.DescriptorPool()
    with tempfile.NamedTemporaryFile() as out:
        sources = map(str, (ROOT / "proto/steptrace").rglob("*.proto"))
        flags = [f"-I{ROOT}/proto", "--include_imports", f"--descriptor_set_out={out.name}"]
        assert protoc.main(["protoc", *flags, *sources]) == 0
        files = descriptor_pb2.FileDescriptorSet.FromString(Path(out.name).read_bytes()).file
    for file in files:
        pool.Add(file)
    services = [service for file in files for service in file.service]
    return pool, [f"{one.name}.{method.name}" for one in services for method in one.method]


def message(name: str, /, **fields: Any) -> Any:
    kind = described()[0].FindMessageTypeByName(f"steptrace.v1.{name}")
    return message_factory.GetMessageClass(kind)(**fields)


def connect(address: str) -> Any:
    return grpc.insecure_channel(address, DIRECT)


def call(channel: Any, name: str, *requests: Any, token: str = "", **options: Any) -> Any:
    """Return the stream of answers. A request is a message, or its bytes."""
    method = described()[0].FindMethodByName(f"steptrace.v1.{name}")
    return channel.stream_stream(
        f"/steptrace.v1.{name.replace('.', '/')}",
        lambda request: request if isinstance(request, bytes) else request.SerializeToString(),
        message_factory.GetMessageClass(method.output_type).FromString,
    )(
        options.pop("stream", iter(requests)),
        metadata=options.pop("metadata", []) + [("authorization", f"Bearer {token}")] * bool(token),
        timeout=300,
        **options,
    )


def outcome(answers: Any) -> str:
    """Read them all, and return the name of the call's status."""
    try:
        list(answers)
    except grpc.RpcError as error:
        return str(error.code().name)
    return "OK"
