import subprocess
import sys
from importlib.metadata import version

import pytest

from conjugate.cli import COMMANDS, explain
from conjugate.errors import InputError


@pytest.mark.parametrize("command", [[], *([name] for name in COMMANDS)])
def test_help_loads_no_heavy_library(command):
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "conjugate.cli", *command, "--help"],
        capture_output=True,
        text=True,
        check=True,
    )
    loaded = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert result.stdout.startswith("usage: conjugate")
    assert "argparse" in loaded
    assert not loaded & {"numpy", "pandas", "pymc", "rich", "duckdb"}


def test_version(conjugate):
    assert conjugate("--version") == (0, f"conjugate {version('pymc-conjugate')}\n", "")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "required: COMMAND"),
        (["solve"], "invalid choice: 'solve'"),
        (["verify"], "required: MODELS.py"),
        (["verify", "m.py", "--seed", "-1"], "--seed: expected a whole number"),
        (["verify", "m.py", "--draws", "d.nc", "--sampler", "pymc"], "not allowed with argument --draws"),
        (["verify", "m.py", "--report", "out.pdf"], "ends in .html or .ipynb"),
        (["report", "m.py", "-o", "nowhere/out.html"], "the folder nowhere does not exist"),
    ],
)
def test_bad_options_give_one_line(conjugate, arguments, message):
    code, out, err = conjugate(*arguments)
    assert (code, out, err.count("\n")) == (2, "", 1)
    assert message in err


@pytest.mark.parametrize(
    ("error", "expected"),
    [(KeyError("bug"), 4), (ValueError("bug"), 4), (InputError("bad"), 2), (KeyboardInterrupt(), 130)],
)
def test_a_crash_or_an_interrupt_is_no_verdict(conjugate, monkeypatch, error, expected):
    def run(args):
        raise error

    monkeypatch.setattr(explain, "run", run)
    assert conjugate("explain", "m.py")[0] == expected
