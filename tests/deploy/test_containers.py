"""The chart, the training job and the Compose file: validated, and their commands run."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import kubernetes_validate
import pytest
import yaml

from deploy.package.tree import PROJECT
from tests.deploy.hosts import Host, addresses, as_reader, output, wait_for_job
from tests.support.processes import BUILD, ENVIRONMENT, ROOT, STEPTRACE, ask, eventually, run
from tests.support.prometheus import Prometheus

CHART = ROOT / "deploy/helm/steptrace"
REQUIRED = {
    "image.repository": "registry.example/steptrace",
    "collector.maxDisk": "1GB",
    "collector.volumeSize": "2Gi",
}
OPTIONAL = {
    "serviceMonitor.enabled": "true",
    "dashboards.enabled": "true",
    "collector.args[0]": "--keep-events=7d",
    "collector.storageClass": "fast",
    "agent.runtimeClassName": "nvidia",
    "agent.priorityClassName": "high",
}
CLUSTER = {
    "cluster.kafka": "{kafka-0:9092,kafka-1:9092}",
    "cluster.kafkaSecret": "steptrace-kafka",
}
TRAINING = yaml.safe_load((ROOT / "deploy/helm/training-job.yaml").read_text())


def settings(values):
    return [f"--set={name}={value}" for name, value in values.items()]


def render(values):
    text = output("helm", "template", "st", CHART, "--namespace", "ops", *settings(values))
    return {
        (each["kind"], each["metadata"]["name"]): each for each in yaml.safe_load_all(text) if each
    }


def expand(container, fields):
    """Its variables and its words, with $(NAME) filled in as Kubernetes does."""
    variables = {}

    def filled(text):
        return re.sub(r"\$\((\w+)\)", lambda name: variables[name[1]], text)

    for each in container.get("env", []):
        variables[each["name"]] = (
            filled(each["value"])
            if "value" in each
            else fields[each["valueFrom"]["fieldRef"]["fieldPath"]]
        )
    return variables, [
        filled(word) for word in container.get("command", []) + container.get("args", [])
    ]


def start_pod(host, workload, secrets, name="pod", config_maps=None):
    pod = workload["spec"]["template"]["spec"]
    (container,) = pod["containers"]
    volumes = {each["name"]: each for each in pod["volumes"]}
    volumes |= {
        claim["metadata"]["name"]: {} for claim in workload["spec"].get("volumeClaimTemplates", [])
    }
    for mount in container["volumeMounts"]:
        host.mount(mount["mountPath"])
        folder, volume = host.path(mount["mountPath"]), volumes[mount["name"]]
        projected = volume.get("projected", {})
        for secret in (source["secret"] for source in projected.get("sources", [])):
            for item in secret["items"]:
                shutil.copyfile(secrets[secret["name"]][item["key"]], folder / item["path"])
                (folder / item["path"]).chmod(projected["defaultMode"])
        if whole := volume.get("secret"):
            for key, file in secrets[whole["secretName"]].items():
                Path(shutil.copyfile(file, folder / key)).chmod(whole["defaultMode"])
        if "configMap" in volume:
            for key, text in config_maps[volume["configMap"]["name"]].items():
                (folder / key).write_text(text)
    fields = {"spec.nodeName": "node-7", "metadata.name": name}
    return host.start(*expand(container, fields)[1]), container


def documented_secrets(credentials):
    """Those that the guide's commands make."""
    guide = (ROOT / "docs/containers.md").read_text().replace("\\\n", "")
    return {
        name: {
            key: credentials / file
            for key, file in re.findall(r"--from-file=(\S+)=credentials/(\S+)", rest)
        }
        for name, rest in re.findall(r"create secret generic (\S+)(.*)", guide)
    }


@pytest.mark.needs("helm")
@pytest.mark.parametrize("values", [REQUIRED, REQUIRED | OPTIONAL, REQUIRED | CLUSTER])
def test_the_chart_is_valid(values):
    output("helm", "lint", "--strict", CHART, *settings(values))
    for manifest in [*render(values).values(), TRAINING]:
        if "coreos" not in manifest["apiVersion"]:
            kubernetes_validate.validate(manifest, "1.34", strict=True)
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == PROJECT["version"]
    assert run("--version").stdout.split() == ["steptrace", PROJECT["version"]]


@pytest.mark.needs("helm")
@pytest.mark.parametrize("missing", REQUIRED)
def test_the_chart_makes_the_operator_choose(missing):
    with pytest.raises(AssertionError, match=missing):
        render({name: value for name, value in REQUIRED.items() if name != missing})


@pytest.mark.needs("helm")
@pytest.mark.parametrize(
    ("fits", "too_much", "volume"),
    [("1.07GB", "1.08GB", "1Gi"), ("465G", "466G", "500G"), ("1023 gib", "1TiB", "1Ti")],
)
def test_the_chart_wants_the_cap_below_the_volume(fits, too_much, volume):
    values = REQUIRED | {"collector.volumeSize": volume}
    assert f"--max-disk={fits}" in str(render(values | {"collector.maxDisk": fits}))
    with pytest.raises(AssertionError, match=f"maxDisk of {too_much} must be below"):
        render(values | {"collector.maxDisk": too_much})


@pytest.mark.needs("helm")
def test_the_chart_carries_the_dashboards_and_the_rules():
    made = render(REQUIRED | OPTIONAL)
    boards = {
        name: json.loads(text)
        for (kind, _), each in made.items()
        if kind == "ConfigMap"
        for name, text in each["data"].items()
    }
    assert boards == {
        path.name: json.loads(path.read_text())
        for path in (ROOT / "deploy/grafana/dashboards").iterdir()
    }
    files = sorted((ROOT / "deploy/prometheus").glob("steptrace-*.yml"))
    assert made["PrometheusRule", "st"]["spec"]["groups"] == [
        yaml.safe_load(path.read_text())["groups"][0] for path in files
    ]


@pytest.mark.needs("helm")
def test_the_charts_pods_trace_the_training_job(cluster, credentials):
    made = render(REQUIRED | OPTIONAL)
    service = "st-collector.ops.svc"
    output(ROOT / "deploy/make-credentials", credentials, service)
    secrets = documented_secrets(credentials)
    collector, container = start_pod(
        Host(cluster, "collector"), made["StatefulSet", "st-collector"], secrets
    )
    grpc, https = addresses(collector)
    for probe in "startupProbe", "readinessProbe", "livenessProbe":
        get = container[probe]["httpGet"]
        assert (
            output(
                "curl", "-fsk", "--noproxy", "*", f"{get['scheme'].lower()}://{https}{get['path']}"
            )
            == "ok\n"
        )

    with tempfile.TemporaryDirectory() as short:
        # A folder that the pod's user can enter, as the node's /run is.
        Path(short).chmod(0o755)
        node = Host(cluster, short, {f"{service}:7710": grpc})
        agent, container = start_pod(node, made["DaemonSet", "st-agent"], secrets)
        if os.geteuid() != 0:
            pytest.skip("an agent for all users must be root")
        agent.wait_for("connected")
        output(*map(node.moved, container["readinessProbe"]["exec"]["command"]))

        pod = TRAINING["spec"]["template"]["spec"]
        output("cmake", "--install", BUILD, "--prefix", node.path("/opt/steptrace"))
        node.mount(pod["initContainers"][0]["volumeMounts"][0]["mountPath"])
        output(*map(node.moved, pod["initContainers"][0]["command"]))
        fields = {
            "metadata.namespace": "vision",
            "metadata.labels['job-name']": "train",
        }
        variables, _ = expand(pod["containers"][0], fields)
        env = {name: node.moved(value) for name, value in variables.items()}
        program = "import steptrace\nfor n in range(5):\n with steptrace.step(n): pass"
        command = [
            *map(node.moved, pod["containers"][0]["command"]),
            "/usr/bin/python3",
            "-c",
            program,
        ]
        done = subprocess.run(
            command, user=54321, cwd=short, env=ENVIRONMENT | env, capture_output=True, text=True
        )
        assert (done.returncode, "warning" in done.stderr) == (0, False), done.stderr
        wait_for_job("vision/train", 5, as_reader(grpc, credentials))
        assert {
            row["host"] for row in ask("steps", "vision/train", *as_reader(grpc, credentials))
        } == {"node-7"}
        assert done.stderr == "steptrace: vision/train is stored. A summary needs the role read.\n"
        assert agent.stop() == 0

    (endpoint,) = made["ServiceMonitor", "st-collector"]["spec"]["endpoints"]
    ca, token = endpoint["tlsConfig"]["ca"]["secret"], endpoint["authorization"]["credentials"]
    scrape = {
        "job_name": "steptrace",
        "scheme": endpoint["scheme"],
        "tls_config": {
            "ca_file": str(secrets[ca["name"]][ca["key"]]),
            "server_name": endpoint["tlsConfig"]["serverName"],
        },
        "authorization": {"credentials_file": str(secrets[token["name"]][token["key"]])},
        "static_configs": [{"targets": [https]}],
    }
    prometheus = cluster.keep(Prometheus.configured(cluster.folder, {"scrape_configs": [scrape]}))
    eventually(lambda: prometheus.values("up") == [1], "a scrape")


@pytest.mark.needs("docker-compose")
def test_the_compose_files_services_work_together(cluster, credentials):
    deploy = shutil.copytree(ROOT / "deploy", cluster.folder / "deploy")
    shutil.copytree(credentials, deploy / "docker/credentials")
    (deploy / "docker/credentials/grafana.password").touch()
    command = "docker-compose", "-f", "compose.yaml", "-f", "gpus.yaml", "config", "--format=json"
    env = ENVIRONMENT | {"CREDENTIALS_GID": "1000"}
    with pytest.raises(AssertionError, match="choose a cap"):
        output(*command, cwd=deploy / "docker", env=env)
    config = json.loads(output(*command, cwd=deploy / "docker", env=env | {"MAX_DISK": "1GB"}))

    def host_of(name, names=None):
        host, service = Host(cluster, name, names), config["services"][name]
        for secret in service["secrets"]:
            host.mount(secret["target"], config["secrets"][secret["source"]]["file"])
        for volume in service["volumes"]:
            is_file = volume["type"] == "bind" and not volume["source"].startswith("/run/")
            host.mount(volume["target"], volume["source"] if is_file else None)
        return host, service

    host, service = host_of("collector")
    grpc, https = addresses(host.start(*service["command"]))

    host, service = host_of("prometheus", {"collector:7711": https})
    path = host.path("/etc/prometheus/prometheus.yml")
    path.write_text(host.moved(path.read_text()).replace("15s", "1s"))
    prometheus = cluster.keep(
        Prometheus(cluster.folder / "prometheus.log", *map(host.moved, service["command"]))
    )
    eventually(
        lambda: (
            prometheus.labels("instance:steptrace_pages:info", "pages")
            == {("https://localhost:7711",)}
        ),
        "a rule",
    )

    host, service = host_of("grafana")
    provisioning = host.path("/etc/grafana/provisioning")
    (provider,) = yaml.safe_load((provisioning / "dashboards/steptrace.yaml").read_text())[
        "providers"
    ]
    assert len(list(host.path(provider["options"]["path"]).glob("*.json"))) == 4
    (source,) = yaml.safe_load((provisioning / "datasources/steptrace.yaml").read_text())[
        "datasources"
    ]
    assert service["environment"][source["url"].removeprefix("$")] == "http://prometheus:9090"
    assert host.path(service["environment"]["GF_SECURITY_ADMIN_PASSWORD__FILE"]).exists()

    if os.geteuid() != 0:
        pytest.skip("an agent for all users must be root")
    host, service = host_of("agent", {"collector:7710": grpc})
    host.start(*service["command"]).wait_for("connected")
    run(
        "run",
        "--job",
        "j",
        BUILD / "tests/train",
        env={"STEPTRACE_SOCKET": str(host.path("/run/steptrace/agent.sock"))},
    )
    wait_for_job("j", 20, as_reader(grpc, credentials))


def test_the_image_is_not_root_and_its_command_runs():
    steps = re.findall(r"^([A-Z]+) (.*)", (ROOT / "deploy/docker/Dockerfile").read_text(), re.M)
    last = dict(steps)
    assert last["USER"] == "65532:65532"
    assert json.loads(last["ENTRYPOINT"]) == [STEPTRACE.name]
    assert "collector" in run(*json.loads(last["CMD"])).stdout
