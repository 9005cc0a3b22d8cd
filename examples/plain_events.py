"""Send a made-up job's steps to an agent over gRPC, as a program in any language can.

python -m grpc_tools.protoc -Iproto/steptrace/v1 --python_out=. --grpc_python_out=. agent.proto
PYTHONPATH=. python examples/plain_events.py /run/steptrace/agent.sock.grpc
"""

import sys
import time
from collections.abc import Iterator

import grpc
from agent_pb2 import Event, RecordRequest
from agent_pb2_grpc import AgentStub


def train() -> Iterator[RecordRequest]:
    yield RecordRequest(job="example", rank=0, tags={"model": "tiny"})
    for number in range(1, 11):
        start = time.time_ns()
        time.sleep(0.01)
        loaded = time.time_ns()
        time.sleep(0.02)
        end = time.time_ns()
        yield RecordRequest(
            events=[
                Event(kind=Event.KIND_INPUT, name="load", start_ns=start, end_ns=loaded),
                Event(kind=Event.KIND_VALUE, name="loss", start_ns=loaded, value=1 / number),
                Event(kind=Event.KIND_STEP, number=number, start_ns=start, end_ns=end),
            ]
        )


with grpc.insecure_channel("unix:" + sys.argv[1]) as channel:
    for answer in AgentStub(channel).Record(train()):
        print(f"{answer.steps} steps are safe")
