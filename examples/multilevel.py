"""A multilevel logistic regression beside NUTS. Run: python examples/multilevel.py

The data are Fair's (1978) survey of 6,366 married women, as statsmodels ships it.
"""

import time

import arviz as az
import pandas as pd
import pymc as pm
from statsmodels.datasets import fair

import conjugate as cj

survey = fair.load_pandas().data
age, ages = pd.factorize(survey["age"], sort=True)
jobs, couples = pd.factorize(survey["occupation"] * 10 + survey["occupation_husb"], sort=True)
ratings = survey[["rate_marriage", "religious"]]

with pm.Model(coords={"age": ages, "jobs": couples, "rating": ratings.columns}) as model:
    logit = pm.Normal("level", 0, 2) + (ratings - ratings.mean()).to_numpy() @ pm.Normal("slope", dims="rating")
    logit += (pm.HalfNormal("sd_age") * pm.Normal("z_age", dims="age"))[age]
    logit += (pm.HalfNormal("sd_jobs") * pm.Normal("z_jobs", dims="jobs"))[jobs]
    pm.Bernoulli("affair", logit_p=logit, observed=survey["affairs"] > 0)

if __name__ == "__main__":
    for name, sample in {"cj.sample": cj.sample, "pm.sample": pm.sample}.items():
        start = time.perf_counter()
        idata = sample(model=model, chains=4, random_seed=1, quiet=True)
        print(f"\n{name}: {time.perf_counter() - start:.1f} s")
        print(az.summary(idata, var_names=["level", "slope", "sd_age", "sd_jobs"]))
