"""The code of a notebook report. It is the same for every model: names and labels travel only as data."""

import zlib
from base64 import b64encode
from pickle import PicklingError
from typing import Any

import cloudpickle
import xarray as xr
from nbformat import v4

from conjugate.reporting.results import Analysis, Results

_MOST_NUMBERS = 1_000_000  # of one model's draws; notebooks of more than a few MB are slow to open
_FEWEST_DRAWS = 100

_LOADING = """\
# Loads the models, their draws and the pictures. This is a pickle, so it needs the versions listed below.
import base64
import pickle
import zlib

from IPython.display import SVG, display

import conjugate as cj

packed = "{packed}"
models, draws, pictures = pickle.loads(zlib.decompress(base64.b64decode(packed)))


def show_pictures(number):
    display(*(SVG(picture) for picture in pictures[number]))"""
_POSTERIOR = ["post = models[name]\npost", "post.plot();"]
_MODEL = [
    "model, idata = models[name], draws[name]\ncj.explain(model)",
    'import arviz as az\n\naz.summary(idata, kind="stats")',
    "cj.verify(model, idata, random_seed=0)",
]


def loading_cell(results: Results, pictures: list[list[str]]) -> Any:
    models = {analysis.name or "model": analysis.subject for analysis in results.analyses}
    draws = {a.name or "model": _kept_draws(a) for a in results.analyses if a.verification is not None}
    try:
        packed = b64encode(zlib.compress(cloudpickle.dumps((models, draws, pictures)))).decode()
    except (TypeError, PicklingError) as error:
        raise ValueError(f"`model` cannot be put in a notebook ({error}); write an .html report.") from error
    hidden = {"jupyter": {"source_hidden": True}}
    return v4.new_code_cell(_LOADING.format(packed=packed), metadata=hidden)


def closing_cells(results: Results) -> list[Any]:
    first = results.analyses[0]
    text = "## Carry on\n\n`models` holds each model with its data, by name"
    if any(analysis.verification is not None for analysis in results.analyses):
        text += ", and `draws` the draws that were verified"
    if any(_step(analysis) > 1 for analysis in results.analyses):
        text += ", thinned to keep this file small"
    code = ["name = list(models)[0]\nlist(models)", *(_POSTERIOR if first.verification is None else _MODEL)]
    return [v4.new_markdown_cell(f"{text}."), *map(v4.new_code_cell, code)]


def _step(analysis: Analysis) -> int:
    if (verification := analysis.verification) is None:
        return 1
    numbers = len(verification.table) * verification.chains * verification.draws
    return max(1, min(-(-numbers // _MOST_NUMBERS), verification.draws // _FEWEST_DRAWS))


def _kept_draws(analysis: Analysis) -> xr.DataTree:
    assert analysis.verification is not None
    groups = analysis.verification.idata.children
    kept = {
        name: groups[name].to_dataset().isel(draw=slice(None, None, _step(analysis)), missing_dims="ignore")
        for name in ("posterior", "sample_stats", "observed_data", "constant_data")
        if name in groups
    }
    return xr.DataTree.from_dict(kept)
