"""The notebooks run from top to bottom, and what they store is fit to publish.

To store fresh outputs: jupyter execute --inplace notebooks/*.ipynb
"""

import re
from pathlib import Path

import nbformat
import pandas as pd
import pytest
from nbclient import NotebookClient

FOLDER = Path(__file__).parents[1] / "notebooks"
NOTEBOOKS = sorted(FOLDER.glob("*.ipynb"))
NAIVE_BAYES = FOLDER / "7-naive-bayes.ipynb"
MOST_BYTES = 300_000
ABSOLUTE_PATH = re.compile(r"(?<![\w.:/<)])/[\w.-]+/[\w.-]+|\b[A-Z]:\\")

every_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def read(path):
    return nbformat.read(path, as_version=4)


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def outputs(notebook):
    return [output for cell in code_cells(notebook) for output in cell.outputs]


def shown_text(notebook):
    parts = []
    for output in outputs(notebook):
        parts.append(output.get("text", ""))
        parts += [value for kind, value in output.get("data", {}).items() if kind.startswith("text/")]
    return "\n".join(parts)


def assert_clean(notebook):
    complaints = [out for out in outputs(notebook) if out.output_type == "error" or out.get("name") == "stderr"]
    assert complaints == []
    assert ABSOLUTE_PATH.findall(shown_text(notebook)) == []
    assert any("image/png" in output.get("data", {}) for output in outputs(notebook))


@every_notebook
def test_stored_outputs_are_small_clean_and_from_one_run(path):
    notebook = read(path)
    nbformat.validate(notebook)
    assert path.stat().st_size < MOST_BYTES
    assert_clean(notebook)
    counts = [cell.execution_count for cell in code_cells(notebook)]
    assert counts == list(range(1, len(counts) + 1))


def test_no_message_text_is_stored(data_file):
    """Tables shorten long cells, so the start of a message is enough to give it away."""
    shown = shown_text(read(NAIVE_BAYES))
    starts = {text[:20] for text in pd.read_csv(data_file("sms_spam.csv")).text if len(text) >= 12}
    assert [start for start in starts if start in shown] == []


@pytest.mark.slow
@every_notebook
def test_runs_from_top_to_bottom(path, data_file, monkeypatch):
    if path == NAIVE_BAYES:
        data_file("sms_spam.csv")
        monkeypatch.setenv("CONJUGATE_DATA", str(data_file("haxby_face_house.csv").parent.resolve()))
    monkeypatch.delenv("MPLBACKEND", raising=False)  # the kernel must draw inline
    assert_clean(NotebookClient(read(path), timeout=600, resources={"metadata": {"path": FOLDER}}).execute())
