"""The sparse factorisation against dense linear algebra."""

import numpy as np
import pytest

from conjugate.numerics.elimination import Elimination
from conjugate.numerics.sparse_cholesky import factorise


def chain(size):
    return np.arange(2, size), np.arange(1, size - 1)


def nested(size):
    leaves = np.arange(12, size)
    return np.r_[leaves, leaves, 2:12], np.r_[2 + leaves % 10, np.ones_like(leaves), np.ones(10, int)]


def crossed(size):
    rng = np.random.default_rng(0)
    return rng.integers(1, 40, 4 * size), rng.integers(40, size, 4 * size)


def lattice(size):
    cell = 1 + np.arange(14 * 14).reshape(14, 14)
    return np.r_[cell[1:].ravel(), cell[:, 1:].ravel()], np.r_[cell[:-1].ravel(), cell[:, :-1].ravel()]


def diagonal(size):
    return np.zeros((2, 0), int)


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("points", [1, 2, 30])
@pytest.mark.parametrize("pattern", [chain, nested, crossed, lattice, diagonal])
def test_against_dense_algebra(pattern, points, compiled):
    size, rng = 200, np.random.default_rng(1)
    matrices = np.zeros((points, size, size))
    matrices[:, *pattern(size)] = rng.normal(size=(points, len(pattern(size)[0])))
    matrices[:, 1:, 0] = rng.normal(size=(points, size - 1))
    matrices += matrices.mT
    matrices += np.eye(size) * (np.abs(matrices).sum(axis=1, keepdims=True) + 0.1)
    matrices[:, 0, 0] = -1
    first, second = np.nonzero(matrices[0])
    plan = Elimination(first, second, size, compile_above=-1 if compiled else np.inf)
    entries = np.zeros((points, plan.entries), order="F")
    entries[:, plan.entry(first, second)] = matrices[:, first, second]
    factor = factorise(plan, entries)

    covariance = np.zeros_like(matrices)
    covariance[:, 1:, 1:] = np.linalg.inv(matrices[:, 1:, 1:])
    mean = np.eye(size)[0] - np.matvec(covariance, matrices[:, 0])
    np.testing.assert_allclose(factor.mean, mean, atol=1e-10)
    np.testing.assert_allclose(factor.minimum, np.vecdot(mean, np.matvec(matrices, mean)))
    np.testing.assert_allclose(factor.log_det, np.linalg.slogdet(matrices[:, 1:, 1:])[1])
    selected = factor.selected_inverse()[:, plan.entry(first, second)]
    np.testing.assert_allclose(selected, covariance[:, first, second], atol=1e-10)

    vectors = rng.normal(size=(points if points > 1 else 9, size))
    np.testing.assert_allclose(
        factor.unwhiten(factor.whiten_gradient(vectors)), np.matvec(covariance, vectors), atol=1e-10
    )
    np.testing.assert_allclose(factor.whiten(factor.unwhiten(vectors))[:, 1:], vectors[:, 1:], atol=1e-10)
    np.testing.assert_allclose(factor.take(np.array([points - 1, 0])).mean, mean[[-1, 0]], atol=1e-10)


def test_a_chain_costs_linear_time():
    small, large = (Elimination(*chain(size), size).cost for size in (2_000, 20_000))
    assert large < 11 * small
