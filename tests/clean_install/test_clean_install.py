"""Installs from nothing. They take minutes and a Debian mirror, so only `./dev prove` runs them."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest

from tests.deploy.hosts import output
from tests.deploy.installed import check_it_works
from tests.support.processes import BUILD, ROOT


@pytest.mark.skipif(os.geteuid() != 0, reason="debootstrap needs root")
def test_the_deb_in_a_bare_debian(cluster, tmp_path):
    root = tmp_path / "root"
    release = re.search("VERSION_CODENAME=(.*)", Path("/etc/os-release").read_text())[1]
    output("debootstrap", "--variant=minbase", "--include=python3", release, root)
    shutil.copytree("/etc/apt/apt.conf.d", root / "etc/apt/apt.conf.d", dirs_exist_ok=True)
    output(sys.executable, "-m", "deploy.package", BUILD, root / "packages", "--deb", cwd=ROOT)
    inside = "unshare", "--mount", f"--root={root}", "--mount-proc"
    output(*inside, "sh", "-c", "apt-get update && apt-get install -y /packages/*.deb")

    output(*inside, "steptrace-make-credentials", "/etc/steptrace", "collector.example")
    as_its_user = *inside, "setpriv", "--reuid=steptrace", "--regid=steptrace", "--clear-groups"
    readable = output(
        *as_its_user, "find", "/etc/steptrace", "-readable", "-printf", "%f\\n"
    ).split()
    assert {"server.key", "server.pem", "access", "collector.toml"} <= set(readable)
    assert not {"ca.key", "admin.token"} & set(readable)
    check_it_works(cluster, [*as_its_user, "steptrace"], "python3", Path("/tmp"))

    output(*inside, "apt-get", "purge", "-y", "steptrace")
    assert not (root / "usr/bin/steptrace").exists()
    assert (root / "etc/steptrace/access").exists()


def test_cmake_installs_a_clone(cluster, tmp_path):
    output("git", "clone", ROOT.as_uri(), clone := tmp_path / "clone")
    output("cmake", "-S", clone, "-B", clone / "build", "-G", "Ninja", "-DSTEPTRACE_TESTS=OFF")
    output("cmake", "--build", clone / "build", "--parallel", os.cpu_count())
    output("cmake", "--install", clone / "build", "--prefix", tmp_path / "prefix")
    shutil.rmtree(clone)
    check_it_works(cluster, [tmp_path / "prefix/bin/steptrace"], sys.executable, tmp_path)
