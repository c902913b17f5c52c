"""`report`: check the arguments, gather, render, write."""

import os
import secrets
from collections.abc import Mapping
from numbers import Integral
from pathlib import Path
from typing import Any

from .files import check_report_path


def report(
    model: Any = None,
    path: str | os.PathLike[str] = "report.html",
    idata: Any = None,
    *,
    title: str | None = None,
    random_seed: int | None = None,
    lower_is_better: bool = False,
    **verify_kwargs: Any,
) -> Path:
    """Write one self-contained report: a page that opens offline, or a notebook to carry on from.

    Parameters
    ----------
    model : pm.Model, closed-form posterior, or a mapping from name to either
        By default the model in context.
    path : str or path
        Ends in .html or .ipynb. A file that is there is replaced only once the new one is whole.
    idata : draws or Verification, optional
        Draws in any form that `verify` takes, or its result; for several models, a mapping from their names.
        A PyMC model without any is sampled and verified here.
    title : str, optional
    random_seed : int, optional
        Seeds all sampling and simulation. By default one is drawn, and the report states it.
    lower_is_better : bool
        Whether the best of several groups is the lowest.
    **verify_kwargs
        Options of `verify`, such as `sampler`, `draws` and `progressbar`.

    Returns
    -------
    pathlib.Path

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> import conjugate as cj
    >>> post = cj.BetaBernoulli(1, 1).update([30, 45], trials=500, by=["old", "new"])
    >>> with TemporaryDirectory() as folder:
    ...     "new has the highest theta" in cj.report(post, f"{folder}/ab.html").read_text("utf-8")
    True
    """
    file = check_report_path(path)
    if random_seed is not None and not (isinstance(random_seed, Integral) and random_seed >= 0):
        raise ValueError(f"`random_seed` must be a whole number of 0 or more; got {random_seed!r}.")
    seed = secrets.randbelow(10**6) if random_seed is None else int(random_seed)

    from conjugate.storage import replace_file

    from .gathering import gather
    from .rendering import as_html, as_notebook

    results = gather(_subjects(model, idata), seed, lower_is_better, verify_kwargs)
    render = as_html if file.suffix.lower() == ".html" else as_notebook
    replace_file(file, render(results, title))
    return file


def _subjects(model: Any, idata: Any) -> list[tuple[str, Any, Any]]:
    """The name, the model and the draws of each part. A lone model has no name."""
    if not isinstance(model, Mapping):
        return [("", model, idata)]
    if not model:
        raise ValueError("`model` is empty; expected at least one model or posterior.")
    idata = {} if idata is None else idata
    if not isinstance(idata, Mapping) or set(idata) - set(model):
        raise ValueError(f"`idata` must map the models' names ({', '.join(map(str, model))}) to their draws.")
    return [(str(name), one, idata.get(name)) for name, one in model.items()]
