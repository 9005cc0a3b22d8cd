import subprocess

import pytest

from tests.support.processes import BUILD, ENVIRONMENT, ROOT, TORCH_PYTHON


@pytest.mark.skipif(BUILD.name != "release", reason="only a release build is small enough")
def test_the_bundle_works_when_moved_and_says_that_there_is_no_gpu(tmp_path):
    subprocess.run([ROOT / "tests/gpu/bundle", BUILD, tmp_path / "made"], check=True)
    moved = (tmp_path / "made").rename(tmp_path / "moved")
    libraries = subprocess.check_output(["ldd", "bin/steptrace"], cwd=moved, text=True)
    assert "/usr/lib" not in libraries
    environment = ENVIRONMENT | {"PYTHON": str(TORCH_PYTHON), "CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run([moved / "run"], env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stdout.splitlines()) == (
        77,
        [
            "ok    host: the bundle records a step",
            "PyTorch finds no GPU here, so nothing was checked on one.",
        ],
    )
