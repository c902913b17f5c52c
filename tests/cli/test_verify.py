import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from conjugate import verification
from conjugate.cli import verify

EXAMPLES = Path(__file__).parents[2] / "examples"
MODELS = """
import pymc as pm
with pm.Model() as coin:
    pm.Binomial("y", 10, pm.Beta("theta", 2, 2), observed=3)
with pm.Model() as heavy_tails:
    pm.Cauchy("y", pm.Laplace("theta", 0, 1), 1, observed=[0.1])
"""


@pytest.fixture
def files(conjugate):
    Path("m.py").write_text(MODELS)
    rng = np.random.default_rng(1)
    np.savez("right.npz", theta=rng.beta(5, 9, (4, 1000)))
    np.savez("wrong.npz", theta=rng.beta(7, 9, (4, 1000)))
    np.savez("few.npz", theta=rng.beta(5, 9, (2, 20)))
    np.savez("other.npz", p=rng.beta(5, 9, (4, 1000)))


@pytest.mark.parametrize(
    ("draws", "verdict", "expected"), [("right", "pass", 0), ("wrong", "fail", 1), ("few", "inconclusive", 3)]
)
def test_the_exit_code_and_both_formats_give_the_verdict(conjugate, files, draws, verdict, expected):
    arguments = ["verify", "m.py", "--model", "coin", "--draws", f"{draws}.npz", "--seed", 1]
    code, out, err = conjugate(*arguments)
    assert (code, err) == (expected, "")
    assert out.endswith(f"Overall: {verdict.upper()} (coin: {verdict})\n")

    code, out, _ = conjugate(*arguments, "--format", "json")
    result = json.loads(out)
    assert (code, result["verdict"]) == (expected, verdict)
    assert result["models"]["coin"]["table"][0]["exact_mean"] == pytest.approx(5 / 14)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--draws", "right.npz"], "choose it with --model, from coin, heavy_tails"),
        (["--model", "coin", "--draws", "absent.nc"], "absent.nc"),
        (["--model", "coin", "--draws", "other.npz"], "theta"),
        (["--sampler", "gibbs"], "gibbs"),
    ],
)
def test_bad_input_gives_one_message(conjugate, files, arguments, message):
    code, out, err = conjugate("verify", "m.py", *arguments)
    assert (code, out, err.count("\n")) == (2, "", 1)
    assert message in err


def test_every_sampler_is_offered():
    assert verify.SAMPLERS == verification.SAMPLERS


def test_a_report_beside_the_verdict(conjugate, files):
    code, _, _ = conjugate("verify", "m.py", "--model", "coin", "--draws", "wrong.npz", "--report", "out.html")
    assert code == 1
    assert "coin" in Path("out.html").read_text()


@pytest.mark.slow
def test_every_model_is_sampled_and_progress_stays_out_of_the_json(conjugate, files):
    code, out, err = conjugate("verify", "m.py", "--format", "json", "--seed", 1)
    verdicts = {name: result["verdict"] for name, result in json.loads(out)["models"].items()}
    assert (code, verdicts) == (0, {"coin": "pass", "heavy_tails": "pass"})
    assert "[2/2] heavy_tails" in err


@pytest.mark.slow
def test_the_report_command_covers_every_model(conjugate, files):
    assert conjugate("report", "m.py", "-o", "out.html", "--seed", 1)[0] == 0
    page = Path("out.html").read_text()
    assert "coin" in page
    assert "heavy_tails" in page


@pytest.mark.slow
def test_the_main_example_passes_without_a_warning(tmp_path):
    command = [sys.executable, "-m", "conjugate.cli", "verify", EXAMPLES / "three_models.py", "--seed", "1"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert result.stdout.endswith("(births: pass, poll: pass, penguins: pass)\n")
    assert "Warning" not in result.stderr


def test_the_hierarchical_example_collapses(conjugate):
    code, out, _ = conjugate("explain", EXAMPLES / "hierarchical.py")
    collapsed = [words[0] for words in map(str.split, out.splitlines()) if words[1:2] == ["collapsed"]]
    assert (code, collapsed) == (0, ["rate", "theta"])
