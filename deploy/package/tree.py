"""The files that every package holds."""

import re
import subprocess
from pathlib import Path

import tomllib

ROOT = Path(__file__).resolve().parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def output(*words: str | Path, folder: Path | None = None) -> str:
    return subprocess.run(words, cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout


def write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def install(build: Path, prefix: Path) -> None:
    output("cmake", "--install", build, "--prefix", prefix, "--strip")
    script = output(build / "steptrace", "completion", "bash")
    write(prefix / "share/bash-completion/completions/steptrace", script)


def glibc_minor(prefix: Path) -> int:
    """Of the oldest glibc that runs what is under the prefix."""
    symbols = output("objdump", "-T", prefix / "bin/steptrace", *prefix.rglob("lib*.so*"))
    # Nothing is built against one older than environment.yml's.
    return max(28, *map(int, re.findall(r"\bGLIBC_2\.(\d+)", symbols)))
