import csv
import io
import json

import numpy as np
import pandas as pd
import pytest
from report_reader import Page

import conjugate as cj
from conjugate.cli import main

COLUMNS = "--arm offer --converted bought --revenue spend --segment device"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(line, code=0):
        assert main(line.split()) == code
        return capsys.readouterr()[bool(code)]

    return run


@pytest.fixture
def visits(tmp_path):
    rng = np.random.default_rng(0)
    offer = rng.choice(["old", "=new"], 4000)
    bought = rng.random(4000) < np.where(offer == "old", 0.1, 0.2)
    spend = np.where(bought, rng.gamma(2, 20, 4000).round(2) + 1, np.nan)
    rows = pd.DataFrame(
        {"offer": offer, "device": rng.choice(["desk", "phone"], 4000), "bought": bought, "spend": spend}
    )
    for name, part in (("all", rows), ("monday", rows[:1500]), ("tuesday", rows[1500:])):
        part.to_csv(tmp_path / f"{name}.csv", index=False)
    return rows


def test_one_command_gives_what_python_does(run, visits, tmp_path):
    test = cj.ab_test(visits, "offer", "bought", revenue="spend", segment="device", ci_prob=0.95)
    text = run(f"ab all.csv {COLUMNS} --ci-prob 0.95 --lift 10% --report ab.html --title Offers")
    assert text.startswith(str(test))
    assert f"{test.sample_size(0.1):,} visitors" in text
    page = Page(tmp_path / "ab.html")
    assert "Offers" in page.sections[""]
    assert "Choose =new." in page.sections["Decision"]
    assert "95% probability" in page.sections["Decision"]


def test_resuming_in_the_command_and_in_python(run, visits, tmp_path):
    whole = json.loads(run(f"ab all.csv {COLUMNS} --control =new --format json"))
    run(f"ab monday.csv {COLUMNS} --control =new --save state.json")
    in_python = cj.ABTest.load("state.json").update(visits[1500:])
    resumed = json.loads(run("ab tuesday.csv --resume state.json --save state.json --format json"))
    assert resumed["decision"] == whole["decision"]
    assert resumed["decision"]["headline"] == in_python.decision.headline == "Keep =new (control)."
    pd.testing.assert_frame_equal(pd.DataFrame(resumed["results"]), pd.DataFrame(whole["results"]), rtol=1e-6)
    before = (tmp_path / "state.json").read_bytes()
    assert "--allow-repeat" in run("ab tuesday.csv --resume state.json --save state.json", 2)
    assert "--allow-change" in run("ab all.csv --arm device --resume state.json --save state.json", 2)
    assert (tmp_path / "state.json").read_bytes() == before
    in_python.save("python.json")
    assert "--allow-change" in run("ab all.csv --converted other --resume python.json", 2)
    assert run("ab --resume python.json").startswith("Keep =new")


def test_counts_as_csv(run, tmp_path):
    (tmp_path / "counts.csv").write_text('arm,k,n\nA,300,"10,000"\n=B,400,"10,000"\nC,0,0\n')
    text = run("ab counts.csv --arm arm --converted k --visitors n --control A --format csv")
    rows = {row["parameter"]: row for row in csv.DictReader(io.StringIO(text))}
    assert float(rows["conversion[=B]"]["lift_pct"]) == pytest.approx(100 / 3, abs=0.1)
    assert (rows["conversion[A]"]["visitors"], rows["conversion[C]"]["prob_best"]) == ("10000", "")


def test_bad_input_names_its_place(run, tmp_path):
    (tmp_path / "bad.csv").write_text("arm,spend\nA,0\nB,-3\n")
    assert "row 3, column 'spend'" in run("ab bad.csv --arm arm --revenue spend", 2)
    assert "--arm is needed" in run("ab bad.csv --revenue spend", 2)


def test_the_report_of_fit_has_the_column_and_the_interval(run, visits, tmp_path):
    run("fit beta-bernoulli all.csv --column bought --by offer --by device --ci-prob 0.5 --report fit.html")
    findings = Page(tmp_path / "fit.html").sections["Findings"]
    assert "Within desk, group =new has the highest rate of bought" in findings
    assert "50% interval" in findings
