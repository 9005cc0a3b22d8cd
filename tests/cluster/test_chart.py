"""The chart's collectors, run as plain processes, make a cluster."""

import shutil

import pytest

from tests.deploy.hosts import Host, addresses, as_reader, output
from tests.deploy.test_containers import CLUSTER, REQUIRED, documented_secrets, render, start_pod
from tests.support.kafka import free_address
from tests.support.processes import ROOT, ask, eventually, run


@pytest.mark.skipif(not shutil.which("helm"), reason="helm is not installed")
def test_the_charts_collectors_find_each_other(cluster, brokers):
    made = render(REQUIRED | CLUSTER | {"collector.args[0]": "--partitions=4"})
    credentials = cluster.folder / "credentials"
    output(ROOT / "deploy/make-credentials", credentials, "*.ops.svc")
    (credentials / "kafka.properties").write_text("client.id=from-the-secret\n")
    secrets = documented_secrets(credentials)
    secrets["steptrace-kafka"] = {"kafka.properties": credentials / "kafka.properties"}
    workload = made["StatefulSet", "st-collector"]
    pods = [f"st-collector-{number}" for number in range(workload["spec"]["replicas"])]
    names = {f"{pod}.ops.svc:7710": free_address() for pod in pods}
    for pod in pods:
        assert list(made["Service", pod]["spec"]["selector"].values()) == [pod]
        own = {"kafka-0:9092,kafka-1:9092": brokers.bootstrap}
        own["--listen=127.0.0.1:0"] = "--listen=" + names[f"{pod}.ops.svc:7710"]
        shards = {"st-shards": made["ConfigMap", "st-shards"]["data"]}
        addresses(start_pod(Host(cluster, pod, names | own), workload, secrets, pod, shards)[0])

    first, *_, last = (as_reader(address, credentials) for address in names.values())
    eventually(
        lambda: (
            [
                (each.get("shard"), len(each["partitions"]))
                for each in ask("status", *first)["collectors"]
            ]
            == [(0, 2), (0, 2), (1, 2), (1, 2)]
        ),
        "two shards of two",
    )
    run("simulate", *first[:-1], credentials / "agent.token")
    assert ask("jobs", *last)[0]["job"] == "simulated"
