"""Gaussian models with structured priors or many effects. Each function returns a new `pm.Model`."""

import numpy as np
import pandas as pd
import pymc as pm

from benchmarks.harness import table


def sleep_study() -> pm.Model:
    """Reaction times over days without sleep; the subjects' intercepts and slopes each sum to zero."""
    data = table("sleep_study")
    who, subjects = pd.factorize(data["subject"])
    with pm.Model(coords={"subject": subjects}) as model:
        level = pm.ZeroSumNormal("level", pm.HalfNormal("level_sd", 50), dims="subject")
        trend = pm.ZeroSumNormal("trend", pm.HalfNormal("trend_sd", 10), dims="subject")
        first_day = pm.Normal("baseline", 250, 100) + level[who]
        per_day = pm.Normal("slowing", 0, 30) + trend[who]
        expected = first_day + per_day * data["days"].to_numpy()
        pm.Normal("reaction", expected, pm.HalfNormal("noise", 50), observed=data["reaction"])
    return model


def uk_drivers() -> pm.Model:
    """Monthly road casualties: a wandering level, a seasonal pattern, the petrol price and the seat belt law."""
    data = table("uk_drivers")
    months = len(data)
    with pm.Model() as model:
        start, drift = pm.Normal.dist(7, 2), pm.HalfNormal("step_sd", 0.1)
        expected = pm.GaussianRandomWalk("level", sigma=drift, init_dist=start, steps=months - 1)
        expected += pm.ZeroSumNormal("season", 0.2, shape=12)[np.resize(np.arange(12), months)]
        for covariate in ("log_petrol_price", "seat_belt_law"):
            expected += pm.Normal(covariate) * data[covariate].to_numpy()
        pm.Normal("log_casualties", expected, pm.HalfNormal("noise", 0.2), observed=data["log_casualties"])
    return model


def course_ratings(rows: int | None = None) -> pm.Model:
    """Ratings of lectures, with crossed effects of students, lecturers and departments."""
    data = table("course_ratings").iloc[:rows]
    with pm.Model() as model:
        expected = pm.Normal("overall", 3, 2) + pm.Normal("service") * data["service"].to_numpy()
        for grouping in ("student", "lecturer", "dept"):
            member, levels = pd.factorize(data[grouping])
            expected += pm.HalfNormal(f"{grouping}_sd") * pm.Normal(grouping, shape=len(levels))[member]
        pm.Normal("rating", expected, pm.HalfNormal("noise", 2), observed=data["rating"])
    return model


def local_level(steps: int = 10_000, with_cumsum: bool = False) -> pm.Model:
    """A simulated random walk seen through noise."""
    rng = np.random.default_rng(0)
    seen = rng.normal(0, 0.1, steps).cumsum() + rng.normal(size=steps)
    with pm.Model() as model:
        step_sd = pm.HalfNormal("step_sd")
        if with_cumsum:
            level = pm.Normal("start") + pm.Normal("steps", 0, step_sd, shape=steps).cumsum()
        else:
            level = pm.GaussianRandomWalk("level", sigma=step_sd, init_dist=pm.Normal.dist(), shape=steps)
        pm.Normal("seen", level, pm.HalfNormal("noise"), observed=seen)
    return model


def zero_sum_groups(groups: int = 20_000) -> pm.Model:
    """Three simulated rows in each of many groups, whose effects sum to zero."""
    rng, member = np.random.default_rng(0), np.repeat(np.arange(groups), 3)
    seen = rng.normal(0, 0.6, groups)[member] + rng.normal(2, 1, len(member))
    with pm.Model() as model:
        effect = pm.ZeroSumNormal("effect", pm.HalfNormal("effect_sd"), shape=groups)
        pm.Normal("seen", pm.Normal("overall", 0, 5) + effect[member], pm.HalfNormal("noise"), observed=seen)
    return model


STRUCTURED = (sleep_study, uk_drivers)
