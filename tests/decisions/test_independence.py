from collections import Counter

import mpmath as mp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import conjugate as cj


def urn(sequence, categories, alpha):
    """The log probability of a sequence, one draw of a Pólya urn at a time."""
    seen, total = Counter(), 0.0
    for drawn, item in enumerate(sequence):
        total += np.log((alpha + seen[item]) / (alpha * categories + drawn))
        seen[item] += 1
    return total


def by_urns(x, y, width, height, alpha=1):
    return (
        urn(zip(x, y, strict=True), width * height, alpha)
        - urn(x, width, alpha * height)
        - urn(y, height, alpha * width)
    )


@given(st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 3)), min_size=1, max_size=30), st.floats(0.1, 5))
def test_against_polya_urns(rows, alpha):
    x, y = map(list, zip(*rows, strict=True))
    expected = by_urns(x, y, len(set(x)), len(set(y)), alpha)
    assert cj.independence(x, y, alpha=alpha).log_bayes_factor == pytest.approx(expected, abs=1e-10)


def test_consistent_priors_learn_nothing_from_one_row():
    x, y = pd.Categorical(["a"], list("abc")), pd.Categorical([1], [0, 1])
    assert cj.independence(x, y).prob_dependent == pytest.approx(0.5)


def test_berkeley_admissions(data_file):
    wide = pd.read_csv(data_file("ucb_admissions.csv"))
    long = wide.melt(["dept", "gender"], ["admitted", "rejected"], "outcome", "n")
    rows = long.loc[long.index.repeat(long.n)]
    overall = cj.independence("gender", "outcome", weights="n", data=long)
    assert overall.log_bayes_factor == pytest.approx(by_urns(rows.gender, rows.outcome, 2, 2))
    assert overall.log_bayes_factor > 40
    within = cj.independence(long.gender, long.outcome, given=long.dept, weights=long.n)
    expected = {dept: by_urns(own.gender, own.outcome, 2, 2) for dept, own in rows.groupby("dept")}
    assert within.table.log_bayes_factor.to_dict() == pytest.approx(expected)
    assert within.log_bayes_factor < 0
    assert within.table.index[within.table.log_bayes_factor > 0].tolist() == ["A"]


def test_several_given_columns_and_many_labels():
    z = np.random.default_rng(0).integers(0, 2, (3, 400))
    assert cj.independence(z[0], z[0] ^ z[1] ^ z[2], given=z[1]).log_bayes_factor < 0
    assert cj.independence(z[0], z[0] ^ z[1] ^ z[2], given=[z[1], z[2]]).log_bayes_factor > 100
    names = np.arange(100_000)  # the table itself would have 1e15 cells
    assert cj.independence(names, names, given=names).log_bayes_factor == pytest.approx(0, abs=1e-6)


def test_missing_values():
    x, y = ["a", "b", "c", "a"], [0, 1, None, 0]
    with pytest.raises(ValueError, match=r"`y`.*row 2"):
        cj.independence(x, y)
    with pytest.raises(ValueError, match=r"`given`.*row 2"):
        cj.independence(x, x, given=y)
    assert cj.independence(x, y, missing="drop").log_bayes_factor == pytest.approx(by_urns("aba", [0, 1, 0], 2, 2))
    assert cj.independence([], []).log_bayes_factor == 0


@pytest.mark.parametrize("scale", [1, 1e7, 1e14, 1e17])
@pytest.mark.parametrize(
    ("large", "small"),
    [
        ([[3, 1], [6, 2]], 0),
        ([[3, 1], [6, 2.1]], 0),
        ([[1, 0], [0, 0]], [[0, 5], [7, 0]]),
        ([[1, 2, 0], [2, 4, 0], [0, 0, 0]], [[0, 0, 3], [0, 0, 0], [1, 0, 0]]),
    ],
)
def test_huge_counts_against_mpmath(large, small, scale):
    table = scale * np.array(large) + small
    with mp.workdps(60):

        def log_probability(counts, alpha):
            each = mp.fsum(mp.loggamma(alpha + n) - mp.loggamma(alpha) for n in counts)
            return each - mp.loggamma(alpha * len(counts) + mp.fsum(counts)) + mp.loggamma(alpha * len(counts))

        cells = np.vectorize(mp.mpf)(table)
        margins = log_probability(cells.sum(1), table.shape[1]) + log_probability(cells.sum(0), table.shape[0])
        expected = float(log_probability(cells.ravel(), 1) - margins)
    x, y = np.nonzero(table)
    assert cj.independence(x, y, weights=table[x, y]).log_bayes_factor == pytest.approx(expected, rel=1e-9, abs=1e-9)
