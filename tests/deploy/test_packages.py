"""The packages, away from the checkout. tests/clean_install tries the .deb in a bare Debian."""

import os
import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from deploy.package.portable import GLIBC
from tests.deploy.hosts import Host, addresses, as_reader, output, wait_for_job
from tests.deploy.installed import PROGRAM, check_it_works
from tests.support.processes import BUILD, ENVIRONMENT, ROOT, SANITIZED, STEPTRACE, run

WITH_DEB = BUILD.name != "conda" and shutil.which("dpkg-deb")


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    if SANITIZED:
        pytest.skip("a sanitizer's build is not for packing")
    out = tmp_path_factory.mktemp("packages")
    output(
        sys.executable,
        "-m",
        "deploy.package",
        BUILD,
        out,
        *(["--deb"] if WITH_DEB else []),
        cwd=ROOT,
    )
    return {path.suffix: path for path in out.iterdir()}


def check_it_brings_its_libraries(binary, prefix):
    for name, path in re.findall(r"(\S+) => (\S+)", output("ldd", binary, env=ENVIRONMENT)):
        assert GLIBC.fullmatch(name) or Path(path).resolve().is_relative_to(prefix), name


def test_the_tarball_runs_wherever_it_is_unpacked(cluster, packages, tmp_path):
    output("tar", "-xf", packages[".gz"], "-C", tmp_path)
    (prefix,) = tmp_path.glob("steptrace-*")
    check_it_brings_its_libraries(prefix / "bin/steptrace", prefix)
    (tmp_path / "link").symlink_to(prefix / "bin/steptrace")
    check_it_works(cluster, [tmp_path / "link"], sys.executable, tmp_path)
    terms = {
        path.name: path.read_text() for path in (prefix / "share/doc/steptrace/libraries").iterdir()
    }
    assert all(terms.values())
    assert any("rocksdb" in name and "Apache" in text for name, text in terms.items())
    assert ("glibc2.28" in packages[".gz"].name) == (BUILD.name == "conda")


def test_pip_gives_the_command_and_the_package(cluster, packages, tmp_path):
    output(sys.executable, "-m", "venv", venv := tmp_path / "venv")
    output(venv / "bin/pip", "install", "--no-index", packages[".whl"])
    check_it_brings_its_libraries(venv / "bin/steptrace", venv)
    check_it_works(cluster, [venv / "bin/steptrace"], venv / "bin/python", tmp_path)
    output(
        venv / "bin/python", "-c", PROGRAM.split("import ctypes")[0], cwd=tmp_path, env=ENVIRONMENT
    )
    output(venv / "bin/steptrace-make-credentials", tmp_path / "credentials", "collector")
    output(venv / "bin/pip", "uninstall", "--yes", "steptrace")
    assert not [
        path
        for path in venv.rglob("*")
        if "steptrace" in str(path.relative_to(venv)) and path.suffix not in ("", ".pyc")
    ]


@pytest.mark.skipif(not WITH_DEB, reason="this build makes no .deb")
def test_the_deb_brings_the_compilers_libraries_and_depends_on_the_rest(packages, tmp_path):
    output("dpkg-deb", "--extract", packages[".deb"], tmp_path)
    loaded = re.findall(r"(\S+) => (\S+)", output("ldd", tmp_path / "usr/bin/steptrace"))
    brought = {name for name, path in loaded if Path(path).resolve().is_relative_to(tmp_path)}
    assert brought == {"libstdc++.so.6", "libgcc_s.so.1"}
    assert "librdkafka1" in output("dpkg-deb", "--field", packages[".deb"], "Depends")


@pytest.mark.needs("systemd-analyze")
@pytest.mark.skipif(not WITH_DEB, reason="this build makes no .deb")
def test_the_debs_units_are_sound_and_their_commands_run(cluster, packages):
    host = Host(cluster, "root")
    output("dpkg-deb", "--extract", packages[".deb"], host.root)
    commands = {}
    for unit in host.path("/lib/systemd/system").iterdir():
        text = unit.read_text()
        unit.write_text(text.replace("ExecStart=/", f"ExecStart={host.root}/"))
        assert (
            output(
                "sh",
                "-c",
                'systemd-analyze verify --man=no "$0" 2>&1 | grep -F steptrace- || true',
                unit,
            )
            == ""
        )
        output("systemd-analyze", "verify", "--man=no", unit)
        output("systemd-analyze", "security", "--offline=true", "--threshold=30", unit)
        # The only places where it may write.
        for kind, parent in ("State", "/var/lib"), ("Runtime", "/run"):
            for name in re.findall(f"^{kind}Directory=(.*)", text, re.M):
                host.mount(f"{parent}/{name}")
        commands[unit.stem] = host.moved(re.search("^ExecStart=(.*)", text, re.M)[1]).split()

    # As the comments in the two files say.
    etc = host.path("/etc/steptrace")
    output(host.path("/usr/bin/steptrace-make-credentials"), etc, "collector.example")

    def configure(name):
        text = re.sub(r"^#(?=\w)", "", (etc / name).read_text(), flags=re.M)
        (etc / name).write_text(host.moved(text))

    configure("collector.toml")
    assert "max-disk" in run(*commands["steptrace-collector"][1:], expect=2).stderr
    (etc / "collector.toml").write_text(
        (etc / "collector.toml").read_text().replace("CHOOSE", "1GB")
    )
    grpc, _ = addresses(cluster.daemon(*commands["steptrace-collector"]))
    assert host.path("/var/lib/steptrace/store/FORMAT").exists()

    if os.geteuid() != 0:
        pytest.skip("an agent for all users must be root")
    host.names = {"collector.example:7710": grpc}
    configure("agent.toml")
    powerless = "setpriv", "--bounding-set=-all", "--no-new-privs"
    cluster.daemon(*powerless, *commands["steptrace-agent"]).wait_for("connected")
    run("run", "--job", "j", BUILD / "tests/train")
    wait_for_job("j", 20, as_reader(grpc, etc))


def test_renewing_the_certificate_keeps_the_authority_and_the_tokens(credentials):
    before = {path.name: path.read_bytes() for path in credentials.iterdir()}
    output(ROOT / "deploy/make-credentials", credentials, "other.example", "10.1.2.3")
    changed = {
        path.name for path in credentials.iterdir() if before.get(path.name) != path.read_bytes()
    }
    assert changed == {"server.pem", "server.key"}
    verify = "openssl", "verify", "-x509_strict", "-CAfile", credentials / "ca.pem"
    output(
        *verify,
        "-verify_hostname",
        "other.example",
        "-verify_ip",
        "10.1.2.3",
        credentials / "server.pem",
    )
    assert {path.name for path in credentials.iterdir() if path.stat().st_mode & 0o007} == {
        "ca.pem",
        "server.pem",
    }


def test_a_token_that_is_made_again_replaces_the_old_one(credentials):
    old, kept = (
        (credentials / f"{name}.token").read_text().strip() for name in ("reader", "agent")
    )
    (credentials / "reader.token").unlink()
    output(ROOT / "deploy/make-credentials", credentials, "collector")
    new, access = (
        (credentials / "reader.token").read_text().strip(),
        (credentials / "access").read_text(),
    )
    assert [token in access for token in (old, kept, new)] == [False, True, True]
    with pytest.raises(AssertionError, match="Leave out any scheme and port"):
        output(ROOT / "deploy/make-credentials", credentials, "collector:7710")


def test_bash_completes_commands_flags_choices_and_jobs(tmp_path):
    for job in "vision/train", "vile $(touch harm)":
        run("simulate", "--steps", 1, "--job", job, "--data", tmp_path / "store")

    def complete(*words):
        script = f"""source <(steptrace completion bash)
            COMP_WORDS=(steptrace {shlex.join(words)}) COMP_CWORD={len(words)}
            _steptrace; printf '%s\\n' "${{COMPREPLY[@]}}" """
        env = ENVIRONMENT | {"PATH": f"{STEPTRACE.parent}:{ENVIRONMENT['PATH']}"}
        return sorted(
            filter(None, output("bash", "-c", script, cwd=tmp_path, env=env).splitlines())
        )

    assert complete("st") == ["status", "step", "steps", "stragglers"]
    assert complete("run") == ["run"]
    assert complete("collector", "--max-d") == ["--max-disk"]
    assert complete("steps", "--format", "") == ["csv", "json", "table"]
    assert complete("completion", "") == ["bash", "zsh"]
    assert complete("steps", "--data", "") == complete("run", "--", "ls", "--") == []
    assert [shlex.split(word) for word in complete("why", "--data", "store", "vi")] == [
        ["vile $(touch harm)"],
        ["vision/train"],
    ]
    assert not (tmp_path / "harm").exists()


@pytest.mark.needs("zsh")
def test_zsh_completes_too(tmp_path):
    script = f"""autoload -U compinit && compinit -u -D; source <({STEPTRACE} completion zsh)
        COMP_WORDS=(steptrace collector --max-d) COMP_CWORD=2
        () {{ emulate -L sh; _steptrace; print -r -- "${{COMPREPLY[@]}}" }}"""
    assert output("zsh", "-c", script, env=ENVIRONMENT).split() == ["--max-disk"]
