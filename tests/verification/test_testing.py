import numpy as np
import pytest
from sampler_faults import dropped_jacobian

import conjugate as cj
from conjugate.testing import REFERENCE_MODELS, assert_posterior, check_sampler


def test_only_a_pass_gets_through():
    model, right, wrong = dropped_jacobian(np.random.default_rng(0))
    assert assert_posterior(model, right).verdict == "pass"
    with pytest.raises(AssertionError, match=r"(?s)Fail.*exact mean.*theta.*too high"):
        assert_posterior(model, wrong)
    with pytest.raises(AssertionError, match="Inconclusive"):
        assert_posterior(model, {"theta": right["theta"][:, :20]})
    with pytest.raises(ValueError, match="idata is None"):
        assert_posterior(model, None)


@pytest.mark.slow
def test_exact_draws_pass_every_reference_model():
    results = check_sampler(lambda model: cj.sample(model, draws=500, random_seed=1))
    assert list(results) == list(REFERENCE_MODELS)
    assert results.verdict == "pass", results
    assert not any(result.unchecked for result in results.values())


def test_a_sampler_that_loses_dependence_fails_only_where_there_is_some():
    def shuffled(model):
        rng = np.random.default_rng(0)
        draws = cj.solve(model).sample(4000, random_seed=1)
        return {name: rng.permuted(values, axis=0) for name, values in draws.items()}

    results = check_sampler(shuffled, ["rates", "ridge"])
    assert list(results.table["verdict"]) == ["pass", "fail"]
    assert results.verdict == "fail"
    assert max(map(len, str(results).splitlines())) <= 100


def test_errors_name_the_model():
    with pytest.raises(ValueError, match="on the reference model 'coin'"):
        check_sampler(lambda model: None)
    with pytest.raises(ValueError, match="expected some of coin"):
        check_sampler(cj.sample, ["dice"])
