"""A tarball and a wheel, which bring every library but glibc."""

import platform
import re
import shutil
import sys
import tarfile
from pathlib import Path

from deploy.package.tree import PROJECT, glibc_minor, install, output, write

GLIBC = re.compile(r"lib(c|m|dl|rt|pthread|resolv|util)\.so\.\d+")


def bundle(build: Path, prefix: Path) -> None:
    install(build, prefix, brings=lambda name: not GLIBC.fullmatch(name))


def make_tarball(prefix: Path, out: Path) -> Path:
    def of_root(entry: tarfile.TarInfo) -> tarfile.TarInfo:
        entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
        return entry

    name = f"steptrace-{PROJECT['version']}"
    path = out / f"{name}-glibc2.{glibc_minor(prefix)}-{platform.machine()}.tar.gz"
    with tarfile.open(path, "w:gz", compresslevel=6) as archive:
        archive.add(prefix, name, filter=of_root)
    return path


def make_wheel(prefix: Path, work: Path, out: Path) -> Path:
    """pip puts the tree under its own prefix, so the command starts with no Python."""
    name = f"steptrace-{PROJECT['version']}"
    tag = f"py3-none-manylinux_2_{glibc_minor(prefix)}_{platform.machine()}"
    data = shutil.copytree(prefix, work / f"{name}.data/data")
    (data / "bin").rename(data.parent / "scripts")
    # A wheel holds no links, and two copies would be two probes.
    (data / "lib/libsteptrace.so").unlink()
    package = shutil.copytree(data / "lib/steptrace/steptrace", work / "steptrace")
    shutil.move(data / "include/steptrace.h", package)
    write(
        work / f"{name}.dist-info/METADATA",
        f"Metadata-Version: 2.1\nName: steptrace\nVersion: {PROJECT['version']}\n"
        f"Summary: {PROJECT['description']}\nRequires-Python: {PROJECT['requires-python']}\n",
    )
    write(
        work / f"{name}.dist-info/WHEEL",
        f"Wheel-Version: 1.0\nGenerator: steptrace\nRoot-Is-Purelib: false\nTag: {tag}\n",
    )
    output(sys.executable, "-m", "wheel", "pack", "--dest-dir", out, work)
    return out / f"{name}-{tag}.whl"
