"""TLS, client certificates and tokens, on every call and page."""

import base64
import http.client
import json
import shutil
import socket
import ssl
import stat
import subprocess

import grpc
import pytest

from tests.e2e.traces import trace, write
from tests.faults.proxy import Proxy
from tests.support import rpc
from tests.support.certificates import Authority
from tests.support.processes import BUILD, ENVIRONMENT, STEPTRACE, ask, eventually, run

ROLES = ["scrape", "read", "write", "admin"]
WRONG = "a-token-that-nobody-gave-out"


def token(name):
    return f"the-secret-token-of-{name}"


def secret(path, text):
    path.with_suffix(".new").touch(0o600)
    path.with_suffix(".new").write_text(text)
    return path.with_suffix(".new").rename(path)


def needed_role(method):
    special = {"Ingest.Upload": "write", "Query.Verify": "admin", "Query.Backup": "admin"}
    return "admin" if method.startswith("Admin.") else special.get(method, "read")


class Guarded:
    """A collector with a token for each role, and for each role of the team `vision`."""

    def __init__(self, cluster, tls=True, certificates=False, tokens=True):
        self.folder = cluster.folder
        self.authority = Authority(self.folder, "authority")
        self.identity = self.authority.issue("server")
        self.tls = ("--tls-ca", self.authority.certificate) if tls else ()
        self.lines = [f"{role} {token(role)}" for role in ROLES]
        self.lines += [f"{role} {token(f'vision-{role}')} vision/ # A team." for role in ROLES]
        self.lines += ["read cert:dashboard"]
        self.access = secret(self.folder / "access", "\n".join(self.lines))
        flags = ["--access", self.access] if tokens else []
        flags += ["--tls-cert", self.identity[0], "--tls-key", self.identity[1]] if tls else []
        flags += ["--client-ca", self.authority.certificate] if certificates else []
        self.collector = cluster.collector(*flags)

    def token_flags(self, name):
        return (
            *self.tls,
            "--token-file",
            secret(self.folder / f"{name}.token", token(name) + "\n"),
        )

    def where(self, name):
        return ("--collector", self.collector.address, *self.token_flags(name))

    def channel(self, client=None):
        if not self.tls:
            return rpc.connect(self.collector.address)
        pair = [file.read_bytes() for file in reversed(client or ())]
        credentials = grpc.ssl_channel_credentials(self.authority.certificate.read_bytes(), *pair)
        return grpc.secure_channel(self.collector.address, credentials, rpc.DIRECT)

    def get(self, path, bearer="", client=None, headers=None, method="GET"):
        if self.tls:
            context = self.authority.context(client)
            connection = http.client.HTTPSConnection(self.collector.http, context=context)
        else:
            connection = http.client.HTTPConnection(self.collector.http)
        headers = {"Authorization": f"Bearer {bearer}"} if bearer else headers or {}
        connection.request(method, path, headers=headers)
        answer = connection.getresponse()
        return answer.status, answer.read().decode()


def collector_methods():
    return [method for method in rpc.described()[1] if not method.startswith(("Agent.", "Peer."))]


def raw(channel, path):
    return rpc.outcome(channel.stream_stream(path)(iter([b""]), timeout=60))


@pytest.mark.parametrize("tls", [True, False])
def test_every_call_refuses_a_missing_wrong_or_weak_token(cluster, tls):
    guarded = Guarded(cluster, tls)
    assert len(collector_methods()) >= 20
    with guarded.channel() as channel:
        for method in collector_methods():
            for bad in "", WRONG, token("admin")[:-1], "cert:dashboard", "dashboard":
                assert rpc.outcome(rpc.call(channel, method, b"", token=bad)) == "UNAUTHENTICATED"
            for role in ROLES:
                found = rpc.outcome(rpc.call(channel, method, b"", token=token(role)))
                allowed = role in ("admin", needed_role(method))
                expected = ("OK", "INVALID_ARGUMENT") if allowed else ("PERMISSION_DENIED",)
                assert found in expected, (method, role)
        reflection = "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"
        assert raw(channel, reflection) == raw(channel, "/some.Later/Call") == "UNAUTHENTICATED"
        assert raw(channel, "/grpc.health.v1.Health/Check") == "OK"
    assert "secret-token" not in guarded.collector.text()


@pytest.mark.parametrize("tls", [True, False])
def test_every_page_but_the_health_check_refuses_them_too(cluster, tls):
    guarded = Guarded(cluster, tls)
    assert guarded.get("/healthz") == (200, "ok\n")
    pages = (
        "/",
        "/steps?job=nlp/a",
        "/timeline?job=nlp/a&attempt=1&rank=0&step=1",
        "/page.js",
        "/page.css",
    )
    for path in (
        *pages,
        "/metrics",
        "/later",
        "/healthz/../metrics",
        "//metrics",
        "/metrics?/healthz",
    ):
        for method in "GET", "HEAD", "POST":
            assert {guarded.get(path, bad, method=method)[0] for bad in ("", WRONG)} == {401}
    statuses = [guarded.get("/metrics", token(role))[0] for role in ROLES]
    assert statuses == [200, 200, 403, 200]
    assert guarded.get("/later", token("read"))[0] == 404
    run("simulate", "--job", "nlp/a", "--steps", 2, *guarded.where("write"))
    for path in pages:
        assert [guarded.get(path, token(role))[0] for role in ROLES] == [403, 200, 403, 200]
    assert [guarded.get(path, token("vision-read"))[0] for path in pages[1:3]] == [404, 404]
    assert "nlp" in guarded.get("/", token("read"))[1]
    assert "nlp" not in guarded.get("/", token("vision-read"))[1]
    login = base64.b64encode(f"anyone:{token('scrape')}".encode()).decode()
    assert guarded.get("/metrics", headers={"Authorization": f"Basic {login}"})[0] == 200


@pytest.mark.parametrize("tokens", [True, False])
def test_client_certificates_are_demanded_everywhere(cluster, tokens):
    guarded = Guarded(cluster, certificates=True, tokens=tokens)
    known, unlisted = guarded.authority.issue("dashboard"), guarded.authority.issue("other")
    (cluster.folder / "forged").mkdir()
    forged = Authority(cluster.folder / "forged", "authority").issue("dashboard")
    admin = token("admin")
    for client, refusal in (None, "UNAUTHENTICATED"), (forged, "UNAVAILABLE"):
        with guarded.channel(client) as channel:
            for method in collector_methods():
                assert rpc.outcome(rpc.call(channel, method, b"", token=admin)) == refusal
    assert (guarded.get("/metrics", admin)[0], guarded.get("/healthz")[0]) == (401, 200)
    with pytest.raises((ssl.SSLError, ConnectionError)):
        guarded.get("/metrics", admin, forged)
    assert guarded.get("/metrics", client=known)[0] == 200
    assert guarded.get("/metrics", client=unlisted)[0] == (401 if tokens else 200)
    where = ("--collector", guarded.collector.address, *guarded.tls)
    where += ("--client-cert", known[0], "--client-key", known[1])
    assert ask("jobs", *where) == []
    run("simulate", "--steps", 1, *where, expect=1 if tokens else 0)


def test_an_expired_certificate_is_refused(cluster):
    guarded = Guarded(cluster, certificates=True)
    authority, client = guarded.authority, guarded.authority.issue("dashboard")
    where = (
        "--collector",
        guarded.collector.address,
        *guarded.tls,
        "--client-cert",
        client[0],
        "--client-key",
        client[1],
    )
    assert ask("jobs", *where) == []
    authority.expire("dashboard")
    assert "has expired" in run("jobs", *where, expect=1).stderr
    with pytest.raises((ssl.SSLError, ConnectionError)):
        guarded.get("/metrics", client=client)
    guarded.collector.stop()
    authority.expire("server")
    assert "server.pem has expired" in run(*guarded.collector.command[1:], expect=1).stderr


def test_a_team_reads_writes_and_deletes_only_its_own_jobs(cluster):
    guarded = Guarded(cluster)
    file = write(cluster.folder / "a.json", trace(0, [1, 2]))
    run("import", file, "--job", "vision/a", *guarded.where("vision-write"))
    refused = run("import", file, "--job", "visionary", *guarded.where("vision-write"), expect=1)
    assert "only jobs that start with vision/" in refused.stderr
    hang = ("simulate", "--fault", "hang", "--steps", 20, "--job", "nlp/hidden")
    run(*hang, *guarded.where("write"))
    run(*hang, *guarded.where("vision-write"), expect=1)
    assert "nlp/hidden" in run("top", *guarded.where("read")).stdout

    team = guarded.where("vision-admin")
    assert [job["job"] for job in ask("jobs", *team)] == ["vision/a"]
    assert (ask("status", *team)["jobs"], ask("verify", *team)["jobs"]) == (1, 1)
    for command in "jobs", "top", "status":
        assert "hidden" not in json.dumps(ask(command, *team))
    commands = "steps kernels overview ops input memory placement incidents stragglers why goodput"
    for words in [
        *([command] for command in commands.split()),
        *(["verify"], ["diff", "vision/a"], ["export", "-o", "-"], ["delete", "--yes"]),
    ]:
        done = run(*words, "nlp/hidden", *team, expect=1)
        assert 'no job named "nlp/hidden". `steptrace jobs` lists' in done.stderr
    with guarded.channel() as channel:
        request = rpc.message("DeleteRequest", job="nlp/hidden")
        answers = rpc.call(channel, "Admin.Delete", request, token=token("vision-admin"))
        assert rpc.outcome(answers) == "PERMISSION_DENIED"
    assert "all jobs" in run("backup", cluster.folder / "b", *team, expect=1).stderr
    page = guarded.get("/metrics", token("vision-scrape"))[1]
    assert ("vision/a" in page, "hidden" in page) == (True, False)
    run("delete", "vision/a", "--yes", *team)
    assert [job["job"] for job in ask("jobs", *guarded.where("read"))] == ["nlp/hidden"]


def test_tokens_change_with_their_files_even_for_an_open_stream(cluster):
    guarded = Guarded(cluster)
    agent = cluster.agent(guarded.collector, "job", *guarded.token_flags("write"))
    agent.wait_for("connected")
    new = token("next-year")
    secret(guarded.access, f"read {token('read')}\nwrite {new}\n{new} write\n")
    eventually(lambda: guarded.get("/metrics", token("scrape"))[0] == 401, "the new file")
    write(cluster.folder / "job/a.json", trace(0, [1]))
    agent.wait_for("the token is wrong")
    assert ask("jobs", *guarded.where("read")) == []
    secret(cluster.folder / "write.token", new)
    eventually(lambda: ask("jobs", *guarded.where("read")), "the spooled trace")
    assert "line 3" in guarded.collector.text()
    assert "secret-token" not in guarded.collector.text() + agent.text()


def served_name(address, authority):
    host, port = address.split(":")
    context = authority.context()
    context.set_alpn_protocols(["h2"])
    try:
        with context.wrap_socket(
            socket.create_connection((host, port)), server_hostname=host
        ) as tls:
            return tls.getpeercert()["subject"][0][0][1]
    except OSError:
        return None


def test_certificates_are_reloaded_even_if_one_file_changes_first(cluster):
    guarded = Guarded(cluster)
    addresses = guarded.collector.address, guarded.collector.http
    assert [served_name(address, guarded.authority) for address in addresses] == ["server"] * 2
    certificate, key = guarded.authority.issue("renewed")
    shutil.copy(certificate, guarded.identity[0])
    eventually(
        lambda: (
            [served_name(one, guarded.authority) for one in addresses]
            and "is not the key" in guarded.collector.text()
        ),
        "the complaint",
    )
    shutil.copy(key, guarded.identity[1])
    for address in addresses:
        eventually(lambda at=address: served_name(at, guarded.authority) == "renewed", address)
    assert ask("jobs", *guarded.where("read")) == []


def test_a_token_never_travels_in_clear_to_what_may_be_another_host(cluster):
    guarded = Guarded(cluster, tls=False)
    with Proxy(guarded.collector.address) as proxy:
        # It leads to loopback, but is not a name that we know to.
        elsewhere = proxy.address.replace("127.0.0.1", "[::ffff:127.0.0.1]")
        run("jobs", "--collector", elsewhere, *guarded.token_flags("read"), expect=1)
        assert proxy.from_clients.startswith(b"\x16\x03")
        assert b"secret-token" not in proxy.from_clients
    beyond = ("--listen", "0.0.0.0:0", "--insecure", "--access", guarded.access)
    assert "in clear" in run("collector", "--data", cluster.folder / "d", *beyond, expect=2).stderr


def test_run_takes_its_credentials_to_its_own_agent(cluster):
    guarded = Guarded(cluster)
    done = run("run", "--job", "j", *guarded.where("write"), "--", BUILD / "tests/train")
    assert "j is stored" in done.stderr
    assert len(ask("steps", "j", *guarded.where("read"))) == 20
    refused = run("run", "--drain", "1s", *guarded.where("read"), "--", "true")
    assert "needs the role write" in refused.stderr


def test_mistakes_are_explained_without_repeating_a_secret(cluster):
    guarded = Guarded(cluster)
    address = ("--collector", guarded.collector.address)
    stranger = Authority(cluster.folder, "stranger")
    public = secret(cluster.folder / "public", token("read"))
    public.chmod(0o644)
    short = secret(cluster.folder / "short", "secret-token")
    collector = ("collector", "--data", cluster.folder / "other")
    for words, expected in [
        (("jobs", *address), "add --tls-ca"),
        (("jobs", *address, *guarded.tls), "needs a token. See --token-file"),
        (("jobs", *address, "--tls-ca", stranger.certificate), "--tls-ca signed"),
        (("jobs", *address, "--tls-ca", short), "is not a list of certificates"),
        (("jobs", *address, "--token-file", public), "chmod o-rw"),
        (("jobs", *address, "--token-file", short), "16 to 1,024"),
        (("jobs", *address, "--token-file", token("read")), "must be given in a file"),
        ((*collector, "--access", short), "line 1"),
        ((*collector, "--access", public), "chmod o-rw"),
        ((*collector, "--tls-cert", stranger.certificate, "--tls-key", short), "is not the key"),
    ]:
        stderr = run(*words, expect=1).stderr
        assert expected in stderr
        assert "secret-token" not in stderr
    assert "secret-token" not in run("jobs", "--config", guarded.access, expect=2).stderr


def test_data_state_and_sockets_are_private_whatever_the_umask(cluster):
    for folder in "store", "job-state":
        (cluster.folder / folder).mkdir()
        (cluster.folder / folder).chmod(0o755)
    collector = cluster.collector()
    cluster.agent(collector, "job").wait_for("connected")
    backup = (STEPTRACE, "backup", cluster.folder / "backup", "--collector", collector.address)
    subprocess.run(backup, umask=0, env=ENVIRONMENT, check=True)
    restore = (STEPTRACE, "restore", cluster.folder / "backup", "--data", cluster.folder / "new")
    subprocess.run(restore, umask=0, env=ENVIRONMENT, check=True)
    patterns = "store/*", "job-state/*", "job.sock*", "backup", "new"
    paths = [path for pattern in patterns for path in cluster.folder.glob(pattern)]
    assert len(paths) >= 12
    assert [path for path in paths if stat.S_IMODE(path.stat().st_mode) & 0o077] == []


def test_run_keeps_to_its_teams_names_and_says_when_it_is_refused(cluster):
    guarded = Guarded(cluster)
    train = (*guarded.where("vision-write"), "--", BUILD / "tests/train")
    assert "vision/train-" in run("run", *train).stderr
    refused = run("run", "--job", "nlp/a", *train).stderr
    assert "will refuse the job nlp/a" in refused
    assert "refused some or all of nlp/a" in refused
    assert "is stored" not in refused
    assert "refused a batch" in guarded.collector.text()
    assert [job["steps"] for job in ask("jobs", *guarded.where("read"))] == [20]


def test_a_job_of_someone_who_may_only_read_goes_through_the_nodes_agent(cluster):
    guarded = Guarded(cluster, tls=False)
    cluster.node_agent(guarded.collector, *guarded.token_flags("write")).wait_for("connected")
    spelled_otherwise = guarded.collector.address.replace("127.0.0.1", "localhost")
    where = "--collector", spelled_otherwise, *guarded.token_flags("read")
    assert "j: 1 rank, 20 steps" in run("run", "--job", "j", *where, BUILD / "tests/train").stderr
