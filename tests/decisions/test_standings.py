"""Groups without data, and arms within segments."""

import numpy as np
import pytest
from scipy import integrate, stats

import conjugate as cj
from conjugate.decisions import standings

FLAT = cj.BetaBernoulli(1, 1)
CELLS = [("old", "desk"), ("old", "phone"), ("new", "desk"), ("new", "phone")]


def beats(a, b):
    a, b = (stats.beta(1 + k, 1 + n - k) for k, n in (a, b))
    return integrate.quad(lambda q: b.cdf(a.ppf(q)), 0, 1)[0]


def test_an_unused_arm_never_wins():
    post = FLAT.update([300, 400, 0], trials=[10_000, 10_000, 0], by=list("ABC"))
    table = cj.compare(post)
    assert table.prob_best["B"] == pytest.approx(beats((400, 10_000), (300, 10_000)))
    assert table.loc["C"].isna().all()
    assert cj.compare(post, include_empty=True).prob_best["C"] == pytest.approx(0.96, abs=0.001)
    assert list(cj.rank(post).index) == ["B", "A", "C"]
    assert np.isnan(cj.rank(post).loc["C", "rank"])
    [sentence] = standings(post, name="click rate").sentences
    assert sentence.startswith("Group B has the highest click rate")
    assert sentence.endswith("no data: C.")
    with pytest.raises(ValueError, match="'C' has no data"):
        cj.contrast(post, "C", "A")


@pytest.mark.parametrize(
    "post",
    [
        FLAT.update([30, 40, 0], trials=[100_000, 100_000, 50], by=list("ABC")),
        FLAT.update([300, 400, 1], trials=[10_000, 10_000, 1], by=list("ABC")),
        cj.GammaPoisson.jeffreys().update([30, 40, 0], exposure=[1e6, 1e6, 1], by=list("ABC")),
    ],
)
def test_a_lead_that_comes_from_the_prior_is_not_announced(post):
    result = standings(post)
    assert result.prob_best[2] > 0.9
    assert result.sentences[0].startswith("No group clearly")
    assert "Group C has so little data" in result.sentences[0]


def test_a_small_group_may_win_on_its_own_data():
    post = FLAT.update([400, 0, 60], trials=[10_000, 500, 100], by=list("ABC"))
    assert standings(post).sentences[0].startswith("Group C has the highest")
    assert standings(post, lower_is_better=True).sentences[0].startswith("Group B has the lowest")


def test_arms_are_compared_within_each_segment_and_overall():
    post = FLAT.update([100, 30, 130, 25], trials=1000, by=CELLS)
    result = standings(post)
    found = dict(zip(post.groups, result.prob_best, strict=True))
    assert found["new", "desk"] == pytest.approx(beats((130, 1000), (100, 1000)))
    assert found["old", "phone"] == pytest.approx(beats((30, 1000), (25, 1000)))
    assert cj.compare(post, within=1).prob_best.to_dict() == found
    overall, desk, phone = result.sentences
    assert f"Overall, group new has the highest theta with probability {beats((155, 2000), (130, 2000)):.1%}" in overall
    assert desk.startswith("Within desk, group new has")
    assert phone.startswith("Within phone, no group clearly")


def test_the_overall_winner_is_not_an_artefact_of_the_mix():
    # Old converts better in total, only because it had more of the desktop traffic.
    post = FLAT.update([900, 20, 130, 360], trials=[9000, 1000, 1000, 9000], by=CELLS)
    overall = standings(post).sentences[0]
    assert overall.startswith("Overall, group new has the highest")
    assert "weighted to the same mix" in overall


def test_nested_columns_are_one_label():
    post = FLAT.update([1, 5, 90], trials=100, by=[("north", "x"), ("north", "y"), ("south", "z")])
    assert standings(post).sentences[0].startswith("Group south, z has the highest")
