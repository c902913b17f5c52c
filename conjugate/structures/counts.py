"""Read likelihoods of the form `prod(p ** counts)`: the data of a Beta or Dirichlet prior."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from conjugate.graph import ops
from conjugate.graph.linear import ONE, Linear, Linears, NotLinear
from conjugate.graph.ops import Variable, random
from conjugate.graph.selection import positions
from conjugate.graph.snapshot import Site
from conjugate.numerics import Array, IntArray, Real, Segments
from conjugate.statistics import Counts

from .reader import Reader, check_possible


class CountRows(NamedTuple):
    """Rows of counts, each under one element of the latent."""

    group: IntArray
    counts: Array  # rows by categories
    multinomial: bool  # whether the likelihood holds each row's multinomial coefficient
    log_factor: Array | None = None  # what it holds besides, for each row

    def statistic(self, groups: int) -> Counts:
        if not self.multinomial:
            return Counts.from_sequence(self.counts)
        segments = Segments(self.group, groups)
        counts = Counts.from_multinomial(self.counts, segments)
        if self.log_factor is None:
            return counts
        return Counts(counts.counts, counts.max_log_likelihood + segments.sum(self.log_factor))


def _data(reader: Reader, site: Site, child: Site, kinds: tuple[type, ...]) -> tuple[Variable, list[Array]]:
    """The child's probability parameter, and its observed value followed by any number of trials."""
    if type(child.op) not in kinds:
        raise reader.misuse(site, child)
    *others, probability = child.parameters
    reader.check_only_in(site, child, probability, others)
    if not all(isinstance(known, ops.Constant) for known in (child.value, *others)):
        raise reader.misuse(site, child, "and its counts are not all known")
    return probability, [known.data.astype(float) for known in (child.value, *others)]


_OUTCOMES: dict[type, Callable[..., tuple[Real, Real]]] = {  # successes and failures
    random.BernoulliRV: lambda y: (y, 1 - y),
    random.BinomialRV: lambda y, n: (y, n - y),
    random.GeometricRV: lambda y: (1.0, y - 1),
    random.NegBinomialRV: lambda y, n: (n, y),
}


def read_outcomes(reader: Reader, site: Site, child: Site) -> CountRows:
    probability, data = _data(reader, site, child, tuple(_OUTCOMES))
    group, flipped = (
        np.broadcast_to(a, child.shape).ravel() for a in _p_or_complement(reader, site, child, probability)
    )
    successes, failures = (np.broadcast_to(a, child.shape).ravel() for a in _OUTCOMES[type(child.op)](*data))
    waiting = type(child.op) is random.NegBinomialRV
    check_possible(child, ((successes > 0) if waiting else (successes >= 0)) & (failures >= 0))
    outcomes = (np.where(flipped, failures, successes), np.where(flipped, successes, failures))
    if type(child.op) in (random.BernoulliRV, random.GeometricRV):
        totals = np.column_stack([np.bincount(group, outcome, site.size) for outcome in outcomes])
        return CountRows(np.arange(site.size), totals, multinomial=False)
    # The negative binomial's coefficient is the binomial's, times the probability that the last trial succeeds.
    last_succeeds = np.log(successes / (successes + failures)) if waiting else None
    return CountRows(group, np.column_stack(outcomes), multinomial=True, log_factor=last_succeeds)


def _p_or_complement(reader: Reader, site: Site, child: Site, probability: Variable) -> tuple[IntArray, Array]:
    """For each probability, which element of the latent it is, and whether it is one minus that."""
    refusal = reader.misuse(site, child, f"but only {site.name} or 1 - {site.name} is conjugate as its probability")
    linears = Linears(reader.product, {site: Linear.of_columns(positions(site.shape) + 1)})
    try:
        form = linears(probability).compact()
    except NotLinear:
        raise refusal from None
    entries = form.matrix.tocoo()
    columns = form.columns[entries.col]
    own = columns != ONE
    size = entries.shape[0]
    if (form.features[:, 1:] != ONE).any() or not np.array_equal(entries.row[own], np.arange(size)):
        raise refusal
    slope, offset = entries.data[own], np.bincount(entries.row[~own], entries.data[~own], size)
    flipped = (slope == -1) & (offset == 1)
    if not (flipped | ((slope == 1) & (offset == 0))).all():
        raise refusal
    return (columns[own] - 1).reshape(form.shape), flipped.reshape(form.shape)


def read_categories(reader: Reader, site: Site, child: Site) -> CountRows:
    probability, (y, *trials) = _data(reader, site, child, (random.CategoricalRV, random.MultinomialRV))
    categories = site.shape[-1]
    product = reader.product(probability)
    factor = reader.product.factor_of(product, site)
    refusal = reader.misuse(site, child, f"but only whole rows of {site.name} are conjugate as its probabilities")
    if not factor or factor.power != 1 or len(product.factors) > 1 or (product.coefficient != 1).any():
        raise refusal
    group = factor.index[..., :1] // categories
    category = factor.index - group * categories
    if category.shape[-1] != categories or (np.sort(category) != np.arange(categories)).any():
        raise refusal

    if type(child.op) is random.CategoricalRV:
        check_possible(child, (y >= 0) & (y < categories))
        cells = np.broadcast_to(factor.index, (*child.shape, categories))
        chosen = np.take_along_axis(cells, np.broadcast_to(y, child.shape).astype(np.intp)[..., None], axis=-1)
        totals = np.bincount(chosen.ravel(), minlength=site.size).astype(float).reshape(-1, categories)
        return CountRows(np.arange(len(totals)), totals, multinomial=False)
    check_possible(child, (y >= 0).all(-1) & (y.sum(-1) == trials[0]))
    counts = np.empty(child.shape)
    np.put_along_axis(counts, np.broadcast_to(category, child.shape), y, axis=-1)
    rows = np.broadcast_to(group[..., 0], child.shape[:-1]).ravel()
    return CountRows(rows, counts.reshape(-1, categories), multinomial=True)
