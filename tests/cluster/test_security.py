"""TLS and SASL towards Kafka, and credentials between collectors."""

import pytest

from tests.cluster.jobs import make_jobs, owners
from tests.e2e.test_access import secret, token
from tests.support import rpc
from tests.support.kafka import Brokers
from tests.support.processes import ask, run

JOBS = [f"{team}/{letter}" for team in ("vision", "nlp") for letter in "abcd"]


def sasl(cluster, authority, password):
    lines = ["security.protocol=SASL_SSL", f"ssl.ca.location={authority.certificate}"]
    lines += [
        "sasl.mechanism=PLAIN",
        f"sasl.username={Brokers.USER}",
        f"sasl.password = {password}",
    ]
    return secret(cluster.folder / "kafka.properties", "\n".join(lines))


def test_a_wrong_password_for_kafka_is_named_and_not_shown(cluster, brokers, authority):
    done = run(
        *("collector", "--data", cluster.folder / "store", "--kafka", brokers.secure[0]),
        *("--listen", "127.0.0.1:0", "--http", "127.0.0.1:0"),
        *("--kafka-config", sasl(cluster, authority, "a-wrong-password")),
        expect=1,
    )
    assert "Invalid username or password" in done.stderr.splitlines()[-1]
    assert "a-wrong-password" not in done.stderr


@pytest.mark.parametrize("peers_show", ["token", "certificate"])
def test_teams_stay_apart_through_any_collector(cluster, shards, brokers, authority, peers_show):
    certificate, key = authority.issue("collector")
    lines = [f"{role} {token(role)}" for role in ("admin", "peer", "read")]
    lines += [f"admin {token('vision')} vision/", "peer cert:collector"]
    shards.flags[0] = f"--kafka={','.join(brokers.secure)}"
    shards.flags += ["--kafka-config", sasl(cluster, authority, Brokers.PASSWORD)]
    shards.flags += ["--tls-cert", certificate, "--tls-key", key]
    shards.flags += ["--access", secret(cluster.folder / "access", "\n".join(lines))]
    tls = "--tls-ca", authority.certificate
    if peers_show == "token":
        shards.flags += ["--peer-token-file", secret(cluster.folder / "peer", token("peer"))]
        shards.flags += ["--peer-ca", authority.certificate]
    else:
        shards.flags += ["--client-ca", authority.certificate]
        client = authority.issue("client")
        tls += "--client-cert", client[0], "--client-key", client[1]

    def as_user(name):
        return *tls, "--token-file", secret(cluster.folder / name, token(name))

    shards.credentials = as_user("admin")
    shards.start(2)
    folder = make_jobs(cluster.folder / "traces", JOBS)
    for job in JOBS:
        run("import", folder / job, "--job", job, "--collector", shards.address, *as_user("admin"))
    assert len({owner for job, owner in owners(shards).items() if job.startswith("nlp")}) == 2
    for member in shards.members:
        team = "--collector", member.address, *as_user("vision")
        assert sorted(job["job"] for job in ask("jobs", *team)) == JOBS[:4]
        assert ask("status", *team)["jobs"] == ask("verify", *team)["jobs"] == 4
        for job in JOBS[4:]:
            for words in ("steps", job), ("diff", JOBS[0], job), ("delete", job, "--yes"):
                assert "nlp" not in run(*words, *team, expect=1).stderr.replace(job, "", 1)
        run("import", folder / JOBS[4], "--job", "nlp/new", *team, expect=1)
        run("verify", "--collector", member.address, *as_user("read"), expect=1)
        run("jobs", "--collector", member.address, *as_user("peer"), expect=1)
        assert "secret" not in member.text()


def test_only_a_peer_may_read_a_store_or_speak_for_another_caller(cluster, shards):
    lines = [f"{role} {token(role)}" for role in ("peer", "read", "write", "scrape")]
    lines += [f"admin {token('vision')} vision/"]
    shards.flags += ["--access", secret(cluster.folder / "access", "\n".join(lines))]
    shards.flags += ["--peer-token-file", secret(cluster.folder / "peer", token("peer"))]
    shards.credentials = "--token-file", secret(cluster.folder / "read", token("read"))
    shards.start(1)
    methods = [method for method in rpc.described()[1] if method.startswith("Peer.")]
    relay = [("steptrace-relay-bin", rpc.message("Relay", partitions=[0]).SerializeToString())]
    with rpc.connect(shards.address) as channel:
        for method in [*methods, "Query.Jobs", "Query.Verify"]:
            outcomes = {
                name: rpc.outcome(rpc.call(channel, method, b"", token=token(name), metadata=relay))
                for name in ("nobody", "read", "write", "scrape", "vision", "peer")
            }
            assert outcomes.pop("nobody") == "UNAUTHENTICATED"
            assert outcomes.pop("peer") == "OK"
            assert set(outcomes.values()) == {"PERMISSION_DENIED"}
        backup = rpc.call(channel, "Query.Backup", b"", token=token("peer"), metadata=relay)
        assert rpc.outcome(backup) == "PERMISSION_DENIED"
    assert len(methods) == 3


def test_a_collector_alone_lets_nobody_verify_as_a_peer(cluster):
    with rpc.connect(cluster.collector().address) as channel:
        relayed = rpc.call(channel, "Query.Verify", b"", metadata=[("steptrace-relay-bin", b"")])
        assert rpc.outcome(relayed) == "PERMISSION_DENIED"
