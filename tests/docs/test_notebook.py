"""Executes the manual's notebook in a Jupyter kernel."""

import re

import nbformat
import pytest
from nbclient import NotebookClient

from tests.docs.examples import ROOT


@pytest.mark.filterwarnings("ignore:Proactor event loop")  # ZeroMQ on Windows
def test_notebook_runs_from_csv_to_backend_comparison(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    notebook = nbformat.read(ROOT / "docs/notebooks/csv-to-backends.ipynb", as_version=4)
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    nbformat.write(notebook, tmp_path / "executed.ipynb")
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert not [output for output in outputs if output.output_type == "error"]  # of a display
    text, data = "".join(o.get("text", "") for o in outputs), [o.get("data", {}) for o in outputs]
    assert float(re.findall(r"ROC AUC: (\S+)", text)[0]) > 0.95
    assert "Same prediction: 100.0%" in text
    assert sum(item.get("text/html", "").startswith("<iframe") for item in data) == 3
    assert sum("image/png" in item for item in data) == 2
