"""An export that repeats rows of an earlier one stops; one that only resembles it does not."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

COUNTS = ("beta-bernoulli", "--column", "k", "--trials", "n")
COIN = ("beta-bernoulli", "--column", "x")


@pytest.fixture
def resume(fit_file):
    def run(old, new, options, name="new.csv"):
        assert isinstance(fit_file(old.to_csv(index=False), *options, "--save", "s.json", "--overwrite"), dict)
        content = (
            new.to_parquet(index=False) if name.endswith("parquet") else f"Export of today\n\n{new.to_csv(index=False)}"
        )
        return fit_file(content, *options, "--resume", "s.json", name=name)

    return run


def days(count, seed=0, campaigns=1):
    rng = np.random.default_rng(seed)
    dates = pd.date_range("2024-05-01", periods=count).strftime("%Y-%m-%d")
    frame = pd.MultiIndex.from_product([dates, [f"c{at}" for at in range(campaigns)]], names=["day", "c"])
    trials = rng.integers(500, 5000, len(frame))
    return frame.to_frame(index=False).assign(n=trials, k=rng.binomial(trials, 0.1))


def flips(count, seed=0, rate=0.3):
    rng = np.random.default_rng(seed)
    return pd.DataFrame({"arm": rng.choice(["a", "b"], count), "x": rng.binomial(1, rate, count)})


@pytest.mark.parametrize(
    ("frame", "options", "old", "new"),
    [
        (days(40), COUNTS, slice(30), slice(7, 40)),
        (flips(3000), (*COIN, "--by", "arm"), slice(2000), slice(1000, 3000)),
        (flips(9000, rate=0.02), COIN, slice(6000), slice(3000, 9000)),
    ],
    ids=["a window", "no key", "rare events"],
)
def test_the_advised_rows_are_the_new_ones(resume, fit_file, frame, options, old, new):
    advice = re.search(r"--rows \d+-", resume(frame[old], frame[new], options))[0]
    result = fit_file(None, *options, "--resume", "s.json", *advice.split(), name="new.csv")
    assert result["hyperparameters"] == fit_file(frame.to_csv(index=False), *options)["hyperparameters"]


def test_other_orders_and_formats(resume):
    frame = days(10, campaigns=6)
    old, new = frame[:42], frame[18:]
    assert "repeats rows" in resume(old[::-1], new[::-1], COUNTS)
    assert "repeats rows" in resume(old, new, COUNTS, "new.parquet")
    assert "repeats rows" in resume(frame, frame[10:40], COUNTS)
    assert resume(old, new, (*COUNTS, "--allow-repeat"))["rows"] == 84


def test_tables_with_all_their_columns(conjugate):
    for old, new in ((days(3)[:2], days(3)[1:]), (days(3)[:1], days(3))):
        old.to_csv("old.csv", index=False)
        new.to_csv("new.csv", index=False)
        assert "--rows 3-" in conjugate("fit", *COUNTS, "old.csv", "new.csv")[2]
    Path("old.csv").write_text("g,n,k\na,1032,17\nb,2210,31\nc,987,9\n")
    Path("new.csv").write_text("g,n,k\nc,987,9\nd,1500,22\na,1032,17\nb,2210,31\n")
    assert "repeats rows" in conjugate("fit", *COUNTS, "old.csv", "new.csv")[2]
    frame = days(10, campaigns=6)
    frame[:42].sort_values("n").to_csv("old.csv", index=False)
    frame[18:].sort_values(["c", "day"]).to_csv("new.csv", index=False)
    assert (
        "new.csv repeats rows that were already fitted (in old.csv)"
        in conjugate("fit", *COUNTS, "old.csv", "new.csv")[2]
    )
    Path("new.csv").write_text(Path("old.csv").read_text().replace("2024", "2025"))
    assert conjugate("fit", *COUNTS, "old.csv", "new.csv")[0] == 0


@pytest.mark.parametrize(
    ("old", "new", "options"),
    [
        (days(30), days(30, seed=1), COUNTS),
        (days(30).assign(k=0), days(31, seed=1).assign(k=0), COUNTS),
        (days(30), days(30).assign(k=lambda frame: frame.k // 2), COUNTS),
        (flips(2000).reset_index(), flips(2000, seed=1).reset_index(), COIN),
        (flips(500).sort_values("x"), flips(700, seed=1).sort_values("x"), COIN),
        (pd.DataFrame({"x": [1, 0, 0] * 900}), pd.DataFrame({"x": [0, 1, 0] * 700}), COIN),
        (pd.DataFrame({"g": ["a", "b"], "x": [1, 0]}), pd.DataFrame({"g": ["b", "c"], "x": [0, 1]}), COIN),
    ],
    ids=["another site", "zeros", "the same trials", "the same numbering", "sorted", "periodic", "one equal row"],
)
def test_other_data_that_look_alike(resume, old, new, options):
    assert resume(old, new, options)["rows"] == len(old) + len(new)


def numbered(count, seed=0, rate=0.3):
    return flips(count, seed, rate).reset_index(names="id")


@pytest.mark.parametrize(("count", "rate"), [(30, 0.4), (3000, 0.3), (3000, 0.005)])
@pytest.mark.parametrize("name", ["new.csv", "new.parquet"])
def test_single_outcomes_in_another_order(resume, monkeypatch, count, rate, name):
    monkeypatch.setattr("conjugate.io.batch.BATCH_ROWS", 1024)
    frame = numbered(count, rate=rate)
    for again in (frame.sort_values(["x", "arm"]), frame.sample(frac=1, random_state=1)):
        assert "repeats rows" in resume(frame, again, (*COIN, "--by", "arm"), name)


def test_part_of_the_outcomes_in_another_order(resume):
    frame = numbered(600).assign(id=lambda frame: [f"{hash((at, 1)):x}@mail.example" for at in frame.id])
    assert "repeats rows" in resume(frame[:400].sort_values("x"), frame[200:].sort_values("id"), COIN)


def test_other_outcomes_under_the_same_numbers(resume):
    def block(successes):
        return pd.DataFrame({"x": np.arange(1000) < successes}).reset_index()

    def spent(frame):
        return frame.assign(spent=frame.x * 5)

    pairs = [
        (block(300), block(301).sample(frac=1, random_state=0)),
        (spent(numbered(500)), spent(numbered(500, seed=1))),
    ]
    pairs += [(numbered(200, seed, rate), numbered(200, seed + 1, rate)) for seed, rate in enumerate([0.02, 0.1, 0.5])]
    for old, new in pairs:
        result = resume(old, new, COIN)
        assert isinstance(result, dict), result
