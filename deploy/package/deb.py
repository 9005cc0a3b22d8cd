"""A Debian package, which uses the system's libraries but brings GCC's: Debian's are too old."""

import shutil
from pathlib import Path

from deploy.package.tree import PROJECT, ROOT, install, output, write


def make(build: Path, work: Path, out: Path) -> Path:
    root = work / "debian/steptrace"
    install(build, root / "usr", brings=lambda name: name.startswith(("libstdc++", "libgcc_s")))
    shutil.copytree(Path(__file__).parent / "debian", root / "DEBIAN")
    for pattern, folder in ("*.service", "lib/systemd/system"), ("*.toml", "etc/steptrace"):
        for path in (ROOT / "deploy/systemd").glob(pattern):
            write(root / folder / path.name, path.read_text())

    # It works only beside a source package's control file.
    write(work / "debian/control", "")
    binaries = root / "usr/bin/steptrace", root / "usr/lib/libsteptrace.so"
    libraries = output("dpkg-shlibdeps", "-O", *binaries, folder=work).strip().partition("=")[2]
    fields = {
        "Package": "steptrace",
        "Version": PROJECT["version"],
        "Architecture": output("dpkg", "--print-architecture").strip(),
        "Maintainer": "steptrace",
        "Section": "admin",
        "Priority": "optional",
        "Installed-Size": output("du", "-sk", root).split()[0],
        "Depends": f"{libraries}, openssl, passwd",
        "Description": PROJECT["description"],
    }
    write(root / "DEBIAN/control", "".join(f"{name}: {value}\n" for name, value in fields.items()))
    deb = out / f"steptrace_{fields['Version']}_{fields['Architecture']}.deb"
    output("dpkg-deb", "--root-owner-group", "--build", root, deb)
    return deb
