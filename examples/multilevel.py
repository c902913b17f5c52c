"""A multilevel logistic regression beside NUTS. Run: python examples/multilevel.py

The data are 944 voters of the 1996 American National Election Study, as statsmodels ships them.
"""

import time

import arviz as az
import pandas as pd
import pymc as pm
from statsmodels.datasets import anes96

import conjugate as cj

voters = anes96.load_pandas().data
income, incomes = pd.factorize(voters["income"].astype(int), sort=True)
education, educations = pd.factorize(voters["educ"].astype(int), sort=True)

with pm.Model(coords={"income": incomes, "education": educations}) as model:
    logit = pm.Normal("level", 0, 2) + pm.Normal("slope", 0, 2) * (voters["selfLR"].to_numpy() - 4)
    logit += pm.Normal("by_income", 0, pm.HalfNormal("sd_income"), dims="income")[income]
    logit += pm.Normal("by_education", 0, pm.HalfNormal("sd_education"), dims="education")[education]
    pm.Bernoulli("dole", logit_p=logit, observed=voters["vote"].astype(int))

if __name__ == "__main__":
    for name, sample in {"cj.sample": cj.sample, "pm.sample": pm.sample}.items():
        start = time.perf_counter()
        idata = sample(model=model, chains=4, random_seed=1, quiet=True)
        print(f"\n{name}: {time.perf_counter() - start:.1f} s")
        print(az.summary(idata, var_names=["level", "slope", "sd_income", "sd_education"]))
