"""The posteriors in reporting/notebook-0.1.0.json, which release 0.1.0 wrote from them, without pictures."""

import conjugate as cj

ROWS = [[1.0, 2.0], [2.0, 2.5], [4.0, 1.0], [3.0, 5.0]]
GROUPS = {"x": [1, 5, 9, 2], "trials": 10, "by": list("abcd")}
CASES = {
    "groups after pooled rows": cj.BetaBernoulli(1, 3).update(6, trials=10).update(**GROUPS),
    "fitted": cj.BetaBernoulli.fit_prior([1, 5, 9, 2], trials=10, by=list("abcd")).update(**GROUPS),
    "mixture": cj.Mixture([cj.BetaBernoulli(5, 15), cj.BetaBernoulli(15, 5)]).update([1, 0, 1]),
    "labels": cj.DirichletMultinomial({"x": 1, "y": 2}).update(list("xxy")),
    "events": cj.GammaPoisson.jeffreys().update([3, 5], exposure=[1, 2]),
    "known noise": cj.NormalNormal(0, 1).update([1.0, 2.0], noise_sigma=2),
    "matrix": cj.NormalInverseWishart([0, 0], 1, 5, 4).update(ROWS),
    "regression": cj.LinearRegression([0, 0], 1, 2, 2).update([1.0, 0.0, 2.0, 1.0], X=ROWS),
}
