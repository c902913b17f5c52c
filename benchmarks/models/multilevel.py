"""Gaussian effects under a link: six models of published data, and simulated ones of other kinds."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from scipy.special import expit

from benchmarks.harness import table


def _scaled(column: pd.Series) -> np.ndarray:
    return (column.to_numpy(float) - column.mean()) / column.std()


def _varying(**factors: pd.Series) -> pt.TensorVariable:
    """The sum of a non-centred intercept for each factor, by row."""
    codes = {name: pd.factorize(labels)[0] for name, labels in factors.items()}
    return sum(
        (pm.Normal(f"z_{name}", shape=(code.max() + 1,)) * pm.HalfNormal(f"sd_{name}"))[code]
        for name, code in codes.items()
    )


def _fixed(*columns: object) -> pt.TensorVariable:
    """An intercept and a slope for each column."""
    design = np.column_stack(columns).astype(float)
    return np.insert(design, 0, 1, axis=1) @ pm.Normal("b", 0, 2, shape=design.shape[1] + 1)


def cbpp() -> pm.Model:
    data = table("cbpp")
    period, herd = (data[name].to_numpy() - 1 for name in ("period", "herd"))
    with pm.Model() as model:
        logit = pm.Normal("period", -1, 2, shape=4)[period] + pm.Normal("herd", 0, pm.HalfNormal("sd"), shape=15)[herd]
        pm.Binomial("y", data["size"].to_numpy(), logit_p=logit, observed=data["incidence"])
    return model


def contraception() -> pm.Model:
    data = table("contraception")
    district, urban, age = (
        pd.factorize(data["district"])[0],
        1.0 * data["urban"].eq("Y").to_numpy(),
        _scaled(data["age"]),
    )
    with pm.Model() as model:
        factor = pm.LKJCholeskyCov("chol", n=2, eta=2, sd_dist=pm.Exponential.dist(1, shape=2))[0]
        own = pm.Deterministic("u", (factor @ pm.Normal("z", shape=(2, district.max() + 1))).T)
        logit = _fixed(urban, age, age**2, data["livch"].ne("0")) + own[district, 0] + urban * own[district, 1]
        pm.Bernoulli("y", logit_p=logit, observed=1 * data["use"].eq("Y"))
    return model


def grouse_ticks() -> pm.Model:
    data = table("grouse_ticks")
    with pm.Model() as model:
        log_rate = pm.Normal("year", 0, 3, shape=3)[data["year"].to_numpy() - 95] + pm.Normal("b") * _scaled(
            data["height"]
        )
        log_rate += _varying(location=data["location"], brood=data["brood"], chick=data.index.to_series())
        pm.Poisson("y", pt.exp(log_rate), observed=data["ticks"])
    return model


def verbal_aggression() -> pm.Model:
    data = table("verbal_aggression")
    with pm.Model() as model:
        logit = _fixed(_scaled(data["anger"]), pd.get_dummies(data[["gender", "btype", "situ"]], drop_first=True))
        pm.Bernoulli(
            "y", logit_p=logit + _varying(person=data["id"], item=data["item"]), observed=1 * data["r2"].eq("Y")
        )
    return model


def election() -> pm.Model:
    data = table("election88").assign(age_edu=lambda rows: 4 * rows["age"] + rows["edu"])
    with pm.Model() as model:
        logit = _fixed(data["black"], data["female"], data["black"] * data["female"], _scaled(data["previous_vote"]))
        logit += _varying(**data[["age_edu", "age", "edu", "state", "region"]])
        pm.Bernoulli("y", logit_p=logit, observed=data["bush"])
    return model


def nyc_injuries() -> pm.Model:
    """BYM2 (Riebler et al. 2016); 0.7137 scales this graph's ICAR to unit variance."""
    data, pairs = table("nyc_tracts"), table("nyc_neighbours")
    neighbours = np.zeros((len(data), len(data)), int)
    neighbours[pairs["a"], pairs["b"]] = 1
    with pm.Model() as model:
        share = pm.Beta("rho", 0.5, 0.5)
        field = pt.sqrt(share / 0.7137) * pm.ICAR("spatial", W=neighbours | neighbours.T)
        field += pt.sqrt(1 - share) * pm.Normal("local", shape=len(data))
        log_risk = pm.Normal("a", 0, 10) + pm.HalfNormal("sigma") * field
        pm.Poisson(
            "y", pt.exp(np.log(data["population"].clip(lower=10).to_numpy()) + log_risk), observed=data["injuries"]
        )
    return model


def _simulated(group: np.ndarray, spread: float, intercept: bool = True) -> tuple[pt.TensorVariable, np.ndarray]:
    """A slope and a varying intercept in the model, and their true value by row."""
    rng = np.random.default_rng(2027)
    x = rng.normal(size=len(group))
    truth = 0.6 * x + rng.normal(0, spread, group.max() + 1)[group]
    return (_fixed(x) if intercept else pm.Normal("b", 0, 2) * x) + _varying(group=pd.Series(group)), truth


def logistic(rows: int = 10_000, groups: int = 50) -> pm.Model:
    rng = np.random.default_rng(1)
    with pm.Model() as model:
        logit, truth = _simulated(rng.integers(groups, size=rows), 0.7)
        pm.Bernoulli("y", logit_p=logit, observed=rng.random(rows) < expit(truth))
    return model


def sparse_binary(groups: int = 2000) -> pm.Model:
    """One to five rows a group."""
    rng = np.random.default_rng(2)
    with pm.Model() as model:
        logit, truth = _simulated(np.repeat(np.arange(groups), rng.integers(1, 6, groups)), 1.5)
        pm.Bernoulli("y", logit_p=logit, observed=rng.random(len(truth)) < expit(truth))
    return model


def negative_binomial() -> pm.Model:
    rng = np.random.default_rng(3)
    with pm.Model() as model:
        log_mean, truth = _simulated(rng.integers(80, size=1500), 0.6)
        counts = rng.poisson(np.exp(truth + 1) * rng.gamma(2, 1 / 2, len(truth)))
        pm.NegativeBinomial("y", mu=pt.exp(log_mean), alpha=pm.Exponential("alpha", 0.2), observed=counts)
    return model


def ordinal() -> pm.Model:
    rng = np.random.default_rng(4)
    with pm.Model() as model:
        score, truth = _simulated(rng.integers(60, size=1200), 1.0, intercept=False)
        cutpoints = pm.Normal("cutpoints", [-1, 0, 1], 2, transform=pm.distributions.transforms.ordered)
        grades = np.digitize(truth + rng.logistic(size=len(truth)), [-1.2, 0.1, 1.5])
        pm.OrderedLogistic("y", score, cutpoints, observed=grades, compute_p=False)
    return model


def stochastic_volatility(days: int = 1000) -> pm.Model:
    rng = np.random.default_rng(5)
    returns = np.exp(np.cumsum(rng.normal(0, 0.08, days)) - 4) * rng.standard_t(10, days)
    with pm.Model() as model:
        step, start = pm.Exponential("step", 10), pm.Normal.dist(0, 10)
        log_scale = pm.GaussianRandomWalk("log_scale", sigma=step, init_dist=start, shape=days)
        pm.StudentT("y", nu=pm.Exponential("nu", 0.1), sigma=pt.exp(log_scale), observed=returns)
    return model


MIXED = (cbpp, contraception, grouse_ticks, verbal_aggression, election)
KINDS = (negative_binomial, ordinal, stochastic_volatility)
