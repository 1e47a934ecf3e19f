"""The custom components of the manual in a new process, as the installed command runs them."""

import json
import subprocess
import sys

import joblib
import pytest

from tests.docs.examples import extract_blocks, write_file

SCRIPT = """
from snnexp.tasks.cli import main
from snnexp.utils import parallel

parallel.MIN_PARALLEL_SECONDS = 0
main()
"""
SETTINGS = "network=hebb dataset=digits encoder=burst backend=numba network.samples_per_build=100"


@pytest.mark.skipif(joblib.cpu_count() < 2, reason="needs two cores")
def test_worker_processes_import_custom_classes(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    for block in extract_blocks("docs/guide/extending.md"):
        if block.filename:
            write_file(block)
    with (tmp_path / "hebb.py").open("a") as file:
        file.write("\nimport os\nopen(f'{os.getpid()}.pid', 'w').close()\n")
    # -I keeps the working directory off sys.path, as it is for the installed command.
    command = [sys.executable, "-I", "-c", SCRIPT, *SETTINGS.split(), "workers=2", "report=false"]
    process = subprocess.run([*command, "hydra.run.dir=run"], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert json.loads((tmp_path / "run" / "metrics.json").read_text())["accuracy"] > 0.7
    assert len(list(tmp_path.glob("*.pid"))) > 1
