"""Real Kafka brokers in KRaft mode on loopback, and clusters of collectors on them."""

import json
import random
import re
import signal
import socket
import subprocess
import uuid
from pathlib import Path
from typing import Any

from tests.support.processes import ENVIRONMENT, ROOT, Collector, Daemon, Word, ask, eventually

JARS = ROOT / "build/tools/kafka"
JAVA = ["java", "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-cp", f"{JARS}/*"]
JAVA += ["-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-Djava.net.preferIPv4Stack=true"]
_given_ports: set[int] = set()


def free_address() -> str:
    """Below the ports that the system hands out, so that nothing takes it during a restart."""
    while True:
        port = random.randrange(20000, 32000)
        if port not in _given_ports and not is_listening(f"127.0.0.1:{port}", by_binding=True):
            _given_ports.add(port)
            return f"127.0.0.1:{port}"


def is_listening(address: str, by_binding: bool = False) -> bool:
    where = "127.0.0.1", int(address.split(":")[1])
    with socket.socket() as probe:
        if not by_binding:
            return probe.connect_ex(where) == 0
        try:
            probe.bind(where)
        except OSError:
            return True
        return False


class Brokers:
    """Three, each also a controller. With `identity`, they also listen with TLS and SASL."""

    USER, PASSWORD = "steptrace", "a-password-for-the-brokers"

    def __init__(self, folder: Path, identity: tuple[Path, Path] | None = None) -> None:
        self.folder = folder
        self.addresses, self.secure, voters = ([free_address() for _ in range(3)] for _ in range(3))
        self.bootstrap = ",".join(self.addresses)
        files = []
        for node in range(3):
            listeners = f"PLAINTEXT://{self.addresses[node]}"
            listeners += f",SECURE://{self.secure[node]}" if identity else ""
            settings = {
                "process.roles": "broker,controller",
                "node.id": node,
                "controller.quorum.voters": ",".join(f"{n}@{at}" for n, at in enumerate(voters)),
                "controller.listener.names": "CONTROLLER",
                "listeners": f"{listeners},CONTROLLER://{voters[node]}",
                "advertised.listeners": listeners,
                "listener.security.protocol.map": (
                    "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SECURE:SASL_SSL"
                ),
                "log.dirs": folder / f"broker-{node}",
                "log.cleaner.dedupe.buffer.size": 2 << 20,
                "log.index.size.max.bytes": 1 << 20,
            } | (self._security(identity) if identity else {})
            files.append(folder / f"broker-{node}.properties")
            files[-1].write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
        command = [*JAVA, "kafka.tools.StorageTool", "format", "-t", "steptrace-test-brokers", "-c"]
        formats = [subprocess.Popen([*command, file], stdout=subprocess.DEVNULL) for file in files]
        assert [each.wait() for each in formats] == [0] * 3
        self.daemons = [
            Daemon(file.with_suffix(".log"), [*JAVA, "kafka.Kafka", file]) for file in files
        ]

    def _security(self, identity: tuple[Path, Path]) -> dict[str, Any]:
        (store := self.folder / "broker.pem").write_text("".join(map(Path.read_text, identity)))
        login = "org.apache.kafka.common.security.plain.PlainLoginModule required"
        return {
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": store,
            "sasl.enabled.mechanisms": "PLAIN",
            "listener.name.secure.plain.sasl.jaas.config": (
                f'{login} user_{self.USER}="{self.PASSWORD}";'
            ),
        }

    def wait_until_whole(self) -> None:
        """Starts any that are dead, and waits until every replica is in sync."""
        for daemon in self.daemons:
            if daemon.process.poll() is not None:
                daemon.start()
        eventually(lambda: all(map(is_listening, self.addresses)), "the brokers")
        eventually(lambda: self.tool("BrokerApiVersionsCommand").count("(id: ") == 3, "all three")
        eventually(
            lambda: "Partition:" not in self.topics("--describe", "--under-replicated-partitions"),
            "the replicas",
        )

    def tool(self, name: str, *words: Word, text: str = "") -> str:
        command = [*JAVA, f"org.apache.kafka.tools.{name}", "--bootstrap-server", self.bootstrap]
        done = subprocess.run(
            [*command, *map(str, words)],
            env=ENVIRONMENT,
            input=text,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def topics(self, *words: Word) -> str:
        return self.tool("TopicCommand", *words)

    def truncate(self, topic: str, before: dict[int, int]) -> None:
        """Drops the records before each partition's offset, as retention would. -1 is the end."""
        listed = [{"topic": topic, "partition": at, "offset": end} for at, end in before.items()]
        (file := self.folder / "offsets.json").write_text(json.dumps({"partitions": listed}))
        said = self.tool("DeleteRecordsCommand", "--offset-json-file", file)
        assert said.count("low_watermark") == len(before), said

    def stop(self) -> None:
        for daemon in self.daemons:
            daemon.stop(signal.SIGKILL)


class Member(Collector):
    """One collector of a cluster. It keeps its address and its folder when it is started again."""

    def __init__(self, folder: Path, name: str, address: str, *flags: Word) -> None:
        self.data = folder / f"{name}-store"
        super().__init__(folder / f"{name}.log", self.data, *flags, address=address)

    def restart(self, **flags: Word | None) -> None:
        """With other values of some flags. None takes a flag away, and "" is a switch."""
        if self.process.poll() is None:
            assert self.stop() == 0, self.text()
        for name, value in flags.items():
            flag = "--" + name.replace("_", "-")
            self.command = [word for word in self.command if str(word).split("=")[0] != flag]
            if value is not None:
                self.command.insert(2, f"{flag}={value}" if value else flag)
        self.start()

    def metric(self, name: str) -> list[float]:
        return [float(value) for value in re.findall(rf"^{name}\b.* (\S+)$", self.metrics(), re.M)]


class Shards:
    """Collectors on a topic of their own. The replicas of a shard follow each other."""

    PARTITIONS = 12

    def __init__(self, folder: Path, brokers: str, *flags: Word) -> None:
        self.folder = folder
        self.topic = f"topic-{uuid.uuid4().hex[:8]}"
        self.flags = [f"--kafka={brokers}", f"--kafka-topic={self.topic}", *flags]
        self.members: list[Member] = []
        # How the CLI gets in.
        self.credentials: tuple[Word, ...] = ()

    def start(self, shards: int, replicas: int = 1, partitions: int = PARTITIONS) -> Shards:
        peers = [free_address() for _ in range(shards * replicas)]
        for at, address in enumerate(peers):
            self.add(f"{at // replicas}/{shards}", address, peers, f"--partitions={partitions}")
        self.settle()
        return self

    def add(self, shard: str, address: str, peers: list[str], *flags: Word) -> Member:
        flags += (f"--shard={shard}", f"--peers={','.join(peers)}", *self.flags)
        self.members.append(Member(self.folder, f"member-{len(self.members)}", address, *flags))
        return self.members[-1]

    @property
    def address(self) -> str:
        return ",".join(member.address for member in self.members)

    def ask(self, *words: Word) -> Any:
        return ask(*words, "--collector", self.address, *self.credentials)

    def applied(self) -> dict[int, int]:
        """By partition, how far all the collectors that answer have read."""
        offsets: dict[int, int] = {}
        for each in self.ask("status")["collectors"]:
            for one in each["partitions"]:
                offsets[one["partition"]] = min(
                    one["next_offset"], offsets.get(one["partition"], 2**62)
                )
        return offsets

    def settle(self) -> None:
        """Waits until each collector has just its own partitions, and is up to date."""

        def is_settled(member: Member) -> bool:
            where = "--collector", member.address, *self.credentials
            return all(
                "unreachable" not in each
                and all(one["owned"] and one["state"] == "current" for one in each["partitions"])
                for each in ask("status", *where, expect=(0, 4))["collectors"]
            )

        eventually(lambda: all(map(is_settled, self.members)), "the cluster to settle", pause=0.2)

    def stop(self) -> None:
        for member in self.members:
            member.stop(signal.SIGKILL)
