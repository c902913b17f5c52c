from pathlib import Path

import pytest

COIN = """
import pymc as pm
with pm.Model() as coin:
    pm.Bernoulli("y", pm.Beta("theta", 2, 2), observed=[1, 0, 0])
"""


def headings(out):
    return [line.strip("= ") for line in out.splitlines() if line.startswith("== ")]


@pytest.mark.parametrize("command", [["verify"], ["explain"], ["report", "-o", "out.html"]])
@pytest.mark.parametrize(
    ("source", "message"),
    [
        (None, "m.py does not exist"),
        ("x = 1", "m.py defines no module-level pm.Model"),
        ("def f():\n    return 1 / 0\nf()", "m.py, line 2, raised ZeroDivisionError: division by zero"),
        ("x = (", "SyntaxError: '(' was never closed (m.py, line 1)"),
        ("import sys\nsys.exit(0)", "m.py, line 2, raised SystemExit"),
    ],
)
def test_a_bad_file_gives_one_message(conjugate, command, source, message):
    if source is not None:
        Path("m.py").write_text(source)
    code, out, err = conjugate(*command, "m.py")
    assert (code, out, err.count("\n")) == (2, "", 1)
    assert message in err
    assert not Path("out.html").exists()


def test_a_folder_is_no_models_file(conjugate):
    code, _, err = conjugate("explain", ".")
    assert code == 2
    assert "is a folder" in err


def test_each_model_is_found_once_and_in_order(conjugate):
    more = """
same = coin
with pm.Model() as outer:
    scale = pm.HalfNormal("scale")
    with pm.Model("part") as inner:
        pm.Cauchy("y", 0, scale, observed=[0.1])
print("noise")
if __name__ == "__main__":
    raise RuntimeError
"""
    Path("m.py").write_text(COIN + more)
    code, out, err = conjugate("explain", "m.py")
    assert (code, headings(out), err) == (0, ["coin", "outer"], "noise\n")
    assert "exact" in out.partition("outer")[0]
    assert "sampled" in out.partition("outer")[2]
    assert headings(conjugate("explain", "m.py", "--model", "outer")[1]) == ["outer"]
    assert "has no model 'dice'; it has coin" in conjugate("explain", "m.py", "--model", "dice")[2]


def test_a_file_named_models_imports_its_siblings_and_the_builders(conjugate):
    Path("study").mkdir()
    Path("study/sibling_flips.py").write_text("flips = [1, 0, 1]")
    Path("study/models.py").write_text(
        "from sibling_flips import flips\nfrom conjugate.models import beta_bernoulli\ncoin = beta_bernoulli(flips)"
    )
    code, out, _ = conjugate("explain", "study/models.py")
    assert (code, headings(out)) == (0, ["coin"])
