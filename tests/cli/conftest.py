import json
import sys
from pathlib import Path

import pytest

from conjugate.cli import main


@pytest.fixture
def conjugate(tmp_path, monkeypatch, capsys):
    """Runs the command line in an empty folder, and returns (exit code, stdout, stderr)."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())

    def run(*arguments):
        try:
            code = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            code = stop.code
        return code, *capsys.readouterr()

    return run


@pytest.fixture(params=["small", "large"])
def fit_file(conjugate, monkeypatch, request):
    """Fits a file with this content, as small files are read and as large ones are. Gives the JSON, or the message."""
    if request.param == "large":
        monkeypatch.setattr("conjugate.io.text.IN_PLACE_BYTES", 0)
        monkeypatch.setattr("conjugate.io.table.THOROUGH_CELLS", 0)

    def run(content, family, *options, name="data.csv"):
        if content is not None:
            Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
        code, out, err = conjugate("fit", family, name, *options, "--format", "json")
        assert code == 0 or (code, out, err.count("\n")) == (2, "", 1), err
        return err if code else json.loads(out) | {"notes": err}

    return run
