import numpy as np
import pytest

from conjugate import naive_bayes


@pytest.fixture(params=naive_bayes.__all__)
def kind(request):
    """Each classifier in turn."""
    return getattr(naive_bayes, request.param)


@pytest.fixture
def table():
    """Small counts, which every classifier can read, in three classes of unequal size."""
    rng = np.random.default_rng(0)
    y = rng.choice(3, 90, p=[0.5, 0.3, 0.2])
    return rng.poisson(rng.uniform(0.3, 2, (3, 6))[y]).astype(float), y
