"""The files that every package holds."""

import json
import re
import shutil
import subprocess
import tomllib
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
# Not under lib/steptrace, which a job has on its PYTHONPATH.
LIBRARIES = "lib/steptrace-libraries"


def output(*words: str | Path, folder: Path | None = None) -> str:
    return subprocess.run(words, cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout


def write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def licences(library: Path) -> tuple[str, str]:
    """The package that it is from, and that package's terms."""
    prefix = library.parents[1]
    for record in (prefix / "conda-meta").glob("*.json"):
        package = json.loads(record.read_text())
        if f"lib/{library.name}" in package["files"]:
            files = list(Path(package["extracted_package_dir"], "info/licenses").rglob("*"))
            files += [prefix / name for name in package["files"] if "/licenses/" in name]
            texts = [path.read_text(errors="replace") for path in files if path.is_file()]
            return package["name"], "\n".join([package["license"], *texts])
    name = output("dpkg-query", "--search", f"*/{library.parent.name}/{library.name}").split(":")[0]
    return name, Path("/usr/share/doc", name, "copyright").read_text(errors="replace")


def add_terms(library: Path, prefix: Path) -> None:
    package, terms = licences(library.resolve())
    write(prefix / "share/doc/steptrace/libraries" / package, terms)


def install(build: Path, prefix: Path, brings: Callable[[str], bool]) -> None:
    """`brings` picks, by their names, the shared libraries that go in too."""
    output("cmake", "--install", build, "--prefix", prefix, "--strip")
    script = output(build / "steptrace", "completion", "bash")
    write(prefix / "share/bash-completion/completions/steptrace", script)
    for archive in (build / "linked-in.txt").read_text().splitlines():
        add_terms(Path(archive), prefix)
    (prefix / LIBRARIES).mkdir()
    for name, found in re.findall(r"(\S+) => (/\S+)", output("ldd", build / "steptrace")):
        if brings(name):
            copy = shutil.copyfile(found, prefix / LIBRARIES / name)
            output("strip", "--strip-unneeded", copy)
            output("patchelf", "--remove-rpath", copy)
            add_terms(Path(found), prefix)
    # Unlike a RUNPATH, this holds for the libraries' libraries too, and beats LD_LIBRARY_PATH.
    rpath = "--force-rpath", "--set-rpath", f"$ORIGIN/../{LIBRARIES}"
    output("patchelf", *rpath, prefix / "bin/steptrace")
    output("patchelf", "--remove-rpath", prefix / "lib/libsteptrace.so")


def glibc_minor(prefix: Path) -> int:
    """Of the oldest glibc that runs what is under the prefix."""
    symbols = output("objdump", "-T", prefix / "bin/steptrace", *prefix.rglob("lib*.so*"))
    # Nothing is built against one older than environment.yml's.
    return max(28, *map(int, re.findall(r"\bGLIBC_2\.(\d+)", symbols)))
