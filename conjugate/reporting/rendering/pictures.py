"""The pictures of a report. Each panel is a drawing of its own, so that a narrow page can stack them."""

import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from io import StringIO
from typing import TYPE_CHECKING, Any

import matplotlib.style
import numpy as np
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from conjugate import plots
from conjugate.families import Family
from conjugate.families.plotting import kinds
from conjugate.plots.densities import likelihood_ratio
from conjugate.plots.intervals import MOST_NAMED
from conjugate.reporting.results import PROB, Analysis, Replication, Variable

from .document import Picture

if TYPE_CHECKING:
    from conjugate.verification import Verification

MOST_PICTURES = 12
_MOST_DENSITIES = 6
_FEW = 3
_STYLE = {
    "svg.fonttype": "none",  # text stays text, so the browser finds a font for any script
    "path.simplify_threshold": 0.3,
    "svg.hashsalt": "conjugate",
    "font.size": 8.5,
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "lines.linewidth": 1.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.limits": (-4, 6),
    "axes.prop_cycle": cycler(color=["#0b6bb5", "#d55e00", "#00875f", "#b4559b", "#b98900", "#555555"]),
}


@contextmanager
def report_style() -> Iterator[None]:
    """The same look whatever style is active."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        # The fonts here only measure the text.
        warnings.filterwarnings("ignore", "Glyph .* missing from font|Matplotlib currently does not support")
        yield


def prior_and_posterior(analysis: Analysis) -> Iterator[Picture]:
    post = analysis.subject
    if isinstance(post, Family) and (kind := kinds(post)[0]) in ("simplex", "ellipses"):
        what = {"simplex": "The three chances on the simplex", "ellipses": "Where a new row will fall"}[kind]
        yield _picture(lambda ax: post.plot(kind, ax=ax, ci_prob=PROB), what, height=3.3)
    for variable in analysis.variables:
        if variable.by_group or not has_densities(analysis, variable):
            yield _forest(variable)
        if has_densities(analysis, variable):
            yield from (_density(variable, row) for row in range(len(variable.table)))


def has_densities(analysis: Analysis, variable: Variable) -> bool:
    """Groups are best seen side by side, and get curves of their own only if they are all there is to see."""
    if variable.by_group:
        return len(variable.table) <= 3 and len(analysis.variables) == 1
    return len(variable.table) <= _MOST_DENSITIES


def replication(check: Replication) -> Picture:
    draw = partial(
        plots.draw_bands,
        name=check.axis,
        places=check.places,
        observed=check.observed,
        quantiles=check.quantiles,
        prob=PROB,
    )
    height = 2.4 if isinstance(check.places, np.ndarray) else _height(len(check.places))
    return _picture(draw, f"Observed {check.name} against data simulated from the model", height)


def agreement(verification: "Verification") -> Picture:
    import matplotlib.pyplot as plt

    # A failure is shown in full. The mirror images in a matrix would show the same twice.
    worst = verification.worst(2 * _FEW).drop_duplicates("mcmc_mean").index
    few = list(worst[worst.isin(verification.tests.index)][:_FEW]) if verification.verdict != "fail" else []
    with plt.ioff():
        figure = verification.plot(few or None)
    plt.close(figure)
    for ax in figure.axes:
        ax.locator_params(axis="x", nbins=5)
    figure.axes[1].legend().remove()  # it would lie on the band, which the caption explains
    figure.set_size_inches(7.8, len(figure.axes) / 2 * 1.8)
    return Picture(_svg(figure), "The draws against the exact distribution", wide=True)


def chains(verification: "Verification") -> Iterator[Picture]:
    """ArviZ's trace and rank plots of the parameters with the fewest effective draws."""
    import arviz as az
    import xarray as xr

    table, tree = verification.table, verification.idata
    positions = table.groupby("variable", sort=False).cumcount().to_numpy()
    stats = tree.children.get("sample_stats")
    for row in _slowest(table):
        label, draws = table.index[row], tree["posterior"][table["variable"].iloc[row]]
        values = draws.to_numpy().reshape(*draws.shape[:2], -1)[..., positions[row]]
        # Under a fixed name, no label of the user's reaches ArviZ.
        coords = {dim: np.arange(size) for dim, size in zip(("chain", "draw"), values.shape, strict=True)}
        groups = {"posterior": xr.Dataset({"x": (tuple(coords), values)}, coords)}
        if stats is not None and "diverging" in stats and stats["diverging"].shape == values.shape:
            groups["sample_stats"] = xr.Dataset({"diverging": (tuple(coords), stats["diverging"].values)}, coords)
        one = xr.DataTree.from_dict(groups)
        trace = partial(_by_arviz, az.plot_trace, one, {"trace": {"width": 0.5, "alpha": 0.7, "rasterized": True}})
        yield _picture(partial(trace, f"Trace of {label}"), f"Trace plot of {label}", height=1.8)
        if len(values) > 1 and np.ptp(values):
            rank = partial(_by_arviz, az.plot_rank, one, {"ecdf_lines": {"width": 1}})
            yield _picture(partial(rank, f"Ranks of {label}"), f"Rank plot of {label}", height=1.8)


def _slowest(table: Any) -> list[int]:
    """Rows by their bulk ESS, each variable's worst before any variable's second worst."""
    ess = table["ess_bulk"].reset_index(drop=True)
    place = ess.groupby(table["variable"].to_numpy()).rank(method="first", na_option="bottom")
    return list(np.lexsort([ess, place])[:_FEW])


def _by_arviz(plot: Callable[..., Any], tree: Any, visuals: dict[str, Any], title: str, ax: Axes) -> None:
    import arviz as az
    import xarray as xr

    collection = az.PlotCollection(
        tree["posterior"].to_dataset(),
        xr.DataTree(xr.Dataset({"plot": np.array(ax)})),
        aes={"color": ["chain"], "overlay": ["chain"]},
        backend="matplotlib",
    )
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # ArviZ's own calls of xarray
        plot(tree, plot_collection=collection, backend="matplotlib", visuals=visuals | {"title": False})
    plots.set_text(ax.set_title("", loc="left", size="medium"), title)


def _density(variable: Variable, row: int) -> Picture:
    label, after = variable.table.index[row], variable.posterior[row]
    before = None if variable.prior is None else variable.prior[row]
    # A ratio of two smoothed histograms would be noise.
    likelihood = likelihood_ratio(after, before) if variable.closed_form and before is not None else None
    return _picture(
        lambda ax: plots.draw_density(ax, label, after, before, likelihood, PROB),
        f"The posterior of {label}",
        height=2.1,
    )


def _forest(variable: Variable) -> Picture:
    count, prior = len(variable.table), variable.prior
    shared = prior is not None and len(variable.table[["prior_low", "prior_high"]].drop_duplicates()) == 1
    backdrop = prior[0] if shared and prior is not None else None
    return _picture(
        lambda ax: plots.draw_forest(ax, variable.name, variable.elements, variable.posterior, PROB, backdrop),
        f"The posterior interval of each element of {variable.name}",
        height=_height(count) if count <= MOST_NAMED else 3,
    )


def _height(rows: int) -> float:
    return 0.9 + 0.18 * max(rows, 2)


def _picture(draw: Callable[[Axes], Any], description: str, height: float) -> Picture:
    figure = Figure((3.9, height), layout="constrained")
    draw(figure.add_subplot())
    return Picture(_svg(figure), description)


def _svg(figure: Figure) -> str:
    text = StringIO()
    figure.savefig(text, format="svg", dpi=130, metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
    return re.sub(r"[\x00-\x08\x0b\x0c\x0e-\x1f]", " ", text.getvalue())  # which XML forbids
