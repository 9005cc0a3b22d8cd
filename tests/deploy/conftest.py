import shutil
import subprocess

import pytest

from tests.support.processes import ROOT


@pytest.fixture
def credentials(tmp_path):
    folder = tmp_path / "credentials"
    subprocess.run([ROOT / "deploy/make-credentials", folder, "collector"], check=True)
    return folder


@pytest.fixture(autouse=True)
def _programs(request):
    for mark in request.node.iter_markers("needs"):
        for program in mark.args:
            if not shutil.which(program):
                pytest.skip(f"{program} is not installed")
