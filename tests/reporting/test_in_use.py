"""A report in the programs that open it: a browser, and a notebook's kernel."""

import os
import shutil

import nbformat
import numpy as np
import pymc as pm
import pytest
from nbclient import NotebookClient
from playwright.sync_api import sync_playwright
from plot_cases import HOSTILE

import conjugate as cj

pytestmark = pytest.mark.slow
INJECTED = "'''\"\"\"); open('injected', 'w') #"


@pytest.fixture(scope="module")
def subjects():
    with pm.Model(coords={"shop": [*HOSTILE, INJECTED]}) as model:
        pm.Poisson("y", pm.Gamma("$rate$ <i>", 2, 1, dims="shop"), observed=np.arange(6), dims="shop")
    post = cj.BetaBernoulli().update([1, 0, 1, 1, 0], by=HOSTILE)
    test = cj.ab_test({"arm": HOSTILE, "<i>": [3, 9, 4, 0, 30], "n": [100] * 5}, "arm", "<i>", visitors="n")
    return {INJECTED: model, HOSTILE[0]: post, "test": test}, {INJECTED: cj.sample(model, draws=300, random_seed=0)}


def test_the_page_opens_offline_and_fits_wide_and_narrow(subjects, tmp_path):
    if (chromium := shutil.which("chromium")) is None:
        (pytest.fail if os.environ.get("CONJUGATE_REQUIRE_DATA") else pytest.skip)("chromium is not on PATH")
    models, draws = subjects
    url = cj.report(models, tmp_path / "report.html", draws, random_seed=0).as_uri()
    problems, requests = [], []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page(offline=True)
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda problem: problems.append(problem))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(url)
        for width in (1280, 360):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") == width
            assert page.evaluate("Math.max(...[...document.images].map(i => i.getBoundingClientRect().right))") <= width
        assert page.evaluate("document.images.length > 5 && [...document.images].every(i => i.naturalWidth)")
        assert page.locator("script, i").count() == 0
        text = page.inner_text("body")
    assert all(label in text for label in HOSTILE)
    assert problems == []
    assert [request for request in requests if not request.startswith("data:")] == [url]


@pytest.mark.parametrize("first", [INJECTED, HOSTILE[0], "test"], ids=["model", "posterior", "test"])
def test_the_notebook_runs_elsewhere_and_can_be_carried_on(subjects, tmp_path, first):
    models, draws = subjects
    if first != INJECTED:
        models, draws = {first: models[first]}, None
    path = cj.report(models, tmp_path / "report.ipynb", draws, random_seed=0)
    nbformat.validate(notebook := nbformat.read(path, 4))
    for cell in notebook.cells:
        assert not any(mark in cell.source for mark in ("$", "<script", "\\frac"))
        assert cell.cell_type == "markdown" or "injected" not in cell.source

    check = "assert test.summary().conversions.sum() == 46" if first == "test" else "assert post.alpha.sum() == 8"
    if draws:
        check = (
            "[free] = cj.solve(model).variables\n"
            "assert list(cj.solve(model)[free].mean()) == [1, 1.5, 2, 2.5, 3, 3.5]\n"
            "assert idata.posterior[free].shape == (4, 300, 6)"
        )
    notebook.cells.append(nbformat.v4.new_code_cell(check))
    (elsewhere := tmp_path / "elsewhere").mkdir()
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": elsewhere}}).execute()
    assert any("image/svg+xml" in out.get("data", ()) for cell in notebook.cells for out in cell.get("outputs", ()))
    assert not list(elsewhere.iterdir())
