"""Makes the packages from a build. `./dev package` runs it."""

import argparse
import os
import tempfile
from pathlib import Path

from deploy.package import deb, portable

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("build", type=Path)
parser.add_argument("out", type=Path)
parser.add_argument("--deb", action="store_true", help="for a build with Debian's libraries")
flags = parser.parse_args()

os.umask(0o022)
build, out = flags.build.resolve(), flags.out.resolve()
out.mkdir(parents=True, exist_ok=True)
with tempfile.TemporaryDirectory() as work:
    if flags.deb:
        print(deb.make(build, Path(work), out))
    portable.bundle(build, prefix := Path(work, "prefix"))
    print(portable.make_tarball(prefix, out))
    print(portable.make_wheel(prefix, Path(work, "wheel"), out))
