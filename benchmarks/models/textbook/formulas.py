"""Models that Bambi builds from formulas, with its default priors."""

import bambi as bmb
import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.harness import table

from .tools import from_formula


def sleep_slopes(rng):
    from_formula("reaction ~ 1 + days + (days | subject)", table("sleep_study"), categorical="subject")


def penguin_ancova(rng):
    from_formula("body_mass_g ~ species * sex + scale(flipper_length_mm)", table("penguins").dropna())


def callbacks(rng):
    formula = "received_callback ~ race + gender + years_experience + (1 | firstname)"
    from_formula(formula, table("resume_callbacks"), family="bernoulli")


def absences(rng):
    d = pd.DataFrame({"math": rng.uniform(1, 99, 314), "programme": rng.choice(list("abc"), 314)})
    d["days"] = rng.negative_binomial(1, 1 / (1 + np.exp(2.6 - 0.006 * d.math - 0.8 * (d.programme == "c"))))
    from_formula("days ~ 0 + programme + scale(math) + programme:scale(math)", d, family="negativebinomial")


def proportions(rng):
    d = pd.DataFrame({"temperature": rng.uniform(200, 450, 32), "batch": rng.choice(list("abcd"), 32)})
    mean = expit(-5 + 0.011 * d.temperature)
    from_formula("share ~ temperature + batch", d.assign(share=rng.beta(100 * mean, 100 - 100 * mean)), family="beta")


def penguin_species(rng):
    from_formula("species ~ bill_length_mm + body_mass_g", table("penguins").dropna(), family="categorical")


def distributional_gamma(rng):
    d = pd.DataFrame({"x": rng.uniform(-1.5, 1.5, 200)})
    shape = np.exp(0.3 + 0.5 * d.x)
    d["y"] = rng.gamma(shape, np.exp(0.5 + 1.1 * d.x) / shape)
    from_formula(bmb.Formula("y ~ x", "alpha ~ x"), d, family="gamma", link="log")


def fish_caught(rng):
    d = pd.DataFrame({"persons": rng.integers(1, 5, 250), "camper": rng.binomial(1, 0.6, 250)})
    d["fish"] = rng.poisson(np.exp(-0.8 + 0.7 * d.persons + 0.6 * d.camper)) * rng.binomial(1, 0.6, 250)
    from_formula(bmb.Formula("fish ~ persons + camper", "psi ~ camper"), d, family="zero_inflated_poisson")
