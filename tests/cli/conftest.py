import sys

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
