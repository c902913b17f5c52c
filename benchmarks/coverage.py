"""The share of textbook models that need no NUTS: `python -m benchmarks.coverage [MODULE or MODEL ...]`."""

import importlib
import inspect
import sys
from collections.abc import Callable, Iterator
from unittest import mock

import numpy as np
import pymc as pm

import conjugate as cj

SOURCES = ("rethinking", "gelman", "bugs", "gallery", "formulas", "second", "third", "fourth")


class NeedsNuts(Exception):
    pass


def examples(*wanted: str) -> Iterator[tuple[str, Callable]]:
    for source in SOURCES:
        module = importlib.import_module(f"benchmarks.models.textbook.{source}")
        for name, example in vars(module).items():
            own = inspect.isfunction(example) and inspect.getmodule(example) is module and not name.startswith("_")
            if own and (not wanted or {source, name} & set(wanted)):
                yield name, example


def build(example: Callable) -> pm.Model:
    with pm.Model() as model:  # Bambi's, built inside it, adds its variables to it
        example(np.random.default_rng(0))
    return model


def method(model: pm.Model) -> str:
    with mock.patch.object(pm, "sample", autospec=True, side_effect=NeedsNuts):
        try:
            return cj.sample(model, random_seed=1, quiet=True)["posterior"].attrs["method"]
        except NeedsNuts:
            return "NUTS"


if __name__ == "__main__":
    methods = []
    for name, example in examples(*sys.argv[1:]):
        methods.append(method(build(example)))
        print(f"{name:28}{methods[-1]}", flush=True)
    print(f"{len(methods) - methods.count('NUTS')} of {len(methods)} without NUTS")
