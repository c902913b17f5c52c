import gc
import multiprocessing
import sys
import time

import numpy as np
import nutpie
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.tensor.math import Sum

from conjugate.cli.precompile import precompiling

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks safely")


def test_later_models_are_compiled_from_the_last_and_nothing_outlives_the_run(monkeypatch, capfd):
    received, sent = multiprocessing.Pipe(duplex=False)

    def compile_model(model):
        sent.send(model)
        if model == "discrete":
            raise NotImplementedError
        time.sleep(600)

    monkeypatch.setattr(nutpie, "compile_pymc_model", compile_model)
    before = multiprocessing.active_children()
    with precompiling(["first", "slow", "discrete"]):
        compiled = [received.poll(60) and received.recv() for _ in range(2)]
    assert compiled == ["discrete", "slow"]
    assert multiprocessing.active_children() == before
    assert capfd.readouterr() == ("", "")


def test_sums_are_fused_during_the_run_only_and_keep_their_value(monkeypatch):
    def column_totals():
        x = pt.matrix()
        total = pytensor.function([x], x.sum(0), mode="NUMBA")
        return total, any(isinstance(node.op, Sum) for node in total.maker.fgraph.apply_nodes)

    monkeypatch.setattr(nutpie, "compile_pymc_model", lambda model: None)
    thresholds, values = gc.get_threshold(), np.arange(12.0).reshape(3, 4).T
    with precompiling(["first", "second"]):
        total, unfused = column_totals()
    assert not unfused
    np.testing.assert_array_equal(total(values), values.sum(0))
    assert column_totals()[1]
    assert gc.get_threshold() == thresholds
