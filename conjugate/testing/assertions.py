"""`verify` as an assertion."""

import pymc as pm

from conjugate.errors import InputError
from conjugate.numerics import Seed
from conjugate.verification import Verification, verify


def assert_posterior(model: pm.Model, idata: object, alpha: float = 0.01, random_seed: Seed = 0) -> Verification:
    """Raise `AssertionError`, with the table, unless the draws pass `conjugate.verify`.

    Parameters
    ----------
    model : pm.Model
    idata : draws
        The draws under test, in any form that `verify` takes.
    alpha : float
        The chance, at most, that right draws fail. Lower it in a suite of many unseeded runs.
    random_seed : int or Generator, optional
        Fixed by default, so that the same draws always get the same verdict.

    Examples
    --------
    >>> import numpy as np
    >>> from conjugate.models import beta_bernoulli
    >>> draws = {"theta": np.random.default_rng(0).beta(3, 2, (4, 1000))}
    >>> assert_posterior(beta_bernoulli([1, 0, 1], alpha=1, beta=1), draws).verdict
    'pass'
    """
    __tracebackhide__ = True
    if idata is None:  # `verify` would sample, and the test would pass on draws that are not the user's
        raise InputError("idata is None; expected the draws under test")
    result = verify(model, idata, alpha, random_seed=random_seed)
    if result.verdict != "pass":
        raise AssertionError(str(result))
    return result
