"""Random small models, conjugate or nearly so: the logp identity holds, or the model is refused."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from oracle import identity_gap

import conjugate as cj

ROWS = 5


class Author:
    """Writes a model at random. With the probability `slip`, a choice is one that tends to break conjugacy."""

    def __init__(self, seed, slip):
        self.rng, self.slip = np.random.default_rng(seed), slip
        self.latents = {"unit": [], "rate": [], "variance": [], "real": []}
        self.count = 0

    def pick(self, usual, slips=()):
        options = slips if slips and self.rng.random() < self.slip else usual
        return options[self.rng.integers(len(options))]()

    def name(self):
        self.count += 1
        return f"v{self.count}"

    def positive(self, shape=()):
        return self.rng.uniform(0.5, 3, shape)

    def latent(self, kind):
        if not self.latents[kind] or self.rng.random() < 0.5:
            name, shape = self.name(), self.pick([tuple, lambda: (3,), lambda: (2, 2)])
            a, b = self.positive(shape) + 1, self.positive()
            priors = {
                "unit": [
                    lambda: pm.Beta(name, a, b + 1, shape=shape),
                    lambda: pm.Uniform(name, 0, 1, shape=shape),
                ],
                "rate": [
                    lambda: pm.Gamma(name, a, b, shape=shape),
                    lambda: pm.Exponential(name, b, shape=shape),
                ],
                "variance": [lambda: pm.InverseGamma(name, a, b, shape=shape)],
                "real": [
                    lambda: pm.Normal(name, a, b, shape=shape),
                    lambda: pm.Normal(name, self.rows("real")[0] * b, 1, shape=shape),
                    lambda: pm.Normal(name, a, self.sigma()[0], shape=shape),
                ],
            }
            made = self.pick(priors[kind])
            self.latents[kind].append(made)
        return self.latents[kind][self.rng.integers(len(self.latents[kind]))]

    def rows(self, kind):
        """A latent of this kind, spread over the rows by some selection."""
        flat = self.latent(kind)
        size = int(np.prod(flat.type.shape))
        flat = self.pick(
            [flat.ravel, lambda: flat.T.ravel()[::-1], lambda: pm.Deterministic(self.name(), flat).ravel()]
        )
        return self.pick(
            [
                lambda: flat[self.rng.integers(size, size=ROWS)],
                lambda: flat[pm.Data(self.name(), self.rng.integers(-size, size, size=ROWS))],
                lambda: pt.tile(flat, ROWS)[:ROWS],
                lambda: pt.full(ROWS, flat[-1]),
            ],
            [lambda: pt.full(ROWS, flat.mean()), lambda: pt.full(ROWS, flat.max())],
        )

    def probability(self):
        p, mask = self.rows("unit"), self.rng.random(ROWS) < 0.5
        return self.pick(
            [
                lambda: p,
                lambda: 1 - p,
                lambda: pt.where(mask, p, 1 - p),
                lambda: 1 - (1 - p),
                lambda: p * 1.0,
                lambda: pt.where(mask, p, self.rows("unit")),
                lambda: p * mask + self.rows("unit") * ~mask,
            ],
            [
                lambda: p / 2,
                lambda: p * self.rows("unit"),
                lambda: pt.where(mask, p, 0.5),
                lambda: pt.sqrt(p),
            ],
        )

    def rate(self):
        r, c = self.rows("rate"), self.positive(ROWS)
        return self.pick(
            [
                lambda: r,
                lambda: r * c,
                lambda: pt.stack([r, c * self.rows("rate")])[self.rng.integers(2, size=ROWS), np.arange(ROWS)],
                lambda: pt.where(c < pm.DiscreteUniform(self.name(), 0, 3), r, self.rows("rate")),
                lambda: 1 / (c / r),
                lambda: pt.sqrt(r) ** 2,
                lambda: c / self.rows("variance"),
            ],
            [
                lambda: r + c,
                lambda: r * self.rows("rate"),
                lambda: c / r,
                lambda: r**c,
                lambda: self.rows("unit"),
            ],
        )

    def sigma(self):
        return self.pick(
            [lambda: pt.as_tensor(self.positive(ROWS))] * 2
            + [lambda: self.rate() ** -0.5, lambda: 2 * pt.sqrt(self.rows("variance"))],
            [self.rate, lambda: pt.exp(self.rows("real"))],
        )

    def mean(self):
        m, x = self.rows("real"), self.rng.normal(size=ROWS)
        mixing = self.rng.normal(size=(ROWS, ROWS))
        return self.pick(
            [
                lambda: m,
                lambda: x - m / 2,
                lambda: pt.where(x < pm.DiscreteUniform(self.name(), -1, 1), m, self.rows("real")),
                lambda: m * x + self.rows("real"),
                lambda: mixing @ m,
                lambda: m - m.mean(),
            ],
            [
                lambda: m * self.rows("real"),
                lambda: abs(m),
                lambda: m * self.rate(),
                lambda: pt.maximum(m, x),
            ],
        )

    def observe(self):
        name, k, t = self.name(), self.rng.integers(1, 4, ROWS), self.positive(ROWS)
        self.pick(
            [
                lambda: pm.Bernoulli(name, self.probability(), observed=k % 2),
                lambda: pm.Binomial(name, 4, self.probability(), observed=k),
                lambda: pm.Geometric(name, self.probability(), observed=k),
                lambda: pm.NegativeBinomial(name, n=t, p=self.probability(), observed=k),
                lambda: pm.Poisson(name, self.rate(), observed=k),
                lambda: pm.HurdleGamma(name, self.probability(), k, self.rate(), observed=t * (k > 1)),
                lambda: pm.Exponential(name, self.rate(), observed=t),
                lambda: pm.Gamma(name, k, self.rate(), observed=t),
                lambda: pm.LogNormal(name, self.mean(), self.sigma(), observed=t),
                lambda: pm.Normal(name, self.mean(), self.sigma(), observed=t),
                lambda: pm.Normal(name, 1, tau=self.rate(), observed=t),
                lambda: pm.MvNormal(name, self.mean(), self.sigma()[0] ** 2 * (np.eye(ROWS) + 0.3), observed=t),
                self.shared_variance,
            ],
            [
                lambda: pm.Potential(name, -self.rate().sum()),
                lambda: pm.Laplace(name, self.mean(), 1, observed=t),
            ],
        )

    def shared_variance(self):
        sd = pt.sqrt(self.rows("variance"))
        mean = pm.Normal(self.name(), 1, sd * self.positive())
        mean = self.pick([lambda: mean, lambda: 2 * mean - 1, lambda: mean[::-1]])
        pm.Normal(self.name(), mean, sd, observed=self.positive((2, ROWS)))


def check(seeds):
    solved = 0
    for seed in seeds:
        author = Author(seed, slip=0.15 * (seed % 2))
        with pm.Model() as model:
            for _ in range(author.rng.integers(1, 4)):
                author.observe()
        try:
            solution = cj.solve(model)
        except cj.NotConjugateError:
            continue
        solved += 1
        assert identity_gap(model, solution, points=3) < 1e-8, f"seed {seed}"
    return solved / len(seeds)


def test_solved_models_satisfy_the_identity():
    assert 0.25 < check(range(80)) < 0.9  # both outcomes must be common, or the test shows nothing


@pytest.mark.slow
def test_many_more_of_them():
    assert 0.25 < check(range(80, 1000)) < 0.9
