import multiprocessing
import sys
import time

import nutpie
import pytest

from conjugate.cli.precompile import precompiling


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks safely")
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
