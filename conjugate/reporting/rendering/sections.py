"""What each section of a report says."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import pandas as pd

from conjugate.reporting.results import Analysis, Comparison, Omitted, Results, Variable

from . import pictures
from .document import Block, Gallery, Paragraph, Part, Points, Section, Table
from .findings import findings, fit, influence, verdict, winner
from .numbers import MISSING, PERCENT, chance, joined, number, plain, reach, rough_span, span

type Blocks = Iterator[Block]

_MOST_ROWS = 60
_FEW_ROWS = 10
_MOST_FOLDED = 5000
_STATUS = (
    "Exact: the posterior has a closed form. Collapsed: it has one given the sampled variables, so it can be "
    "integrated out. Sampled: it has neither."
)


def compose(results: Results) -> list[Part]:
    """The whole report. With several models, the findings of all come first."""
    analyses = results.analyses
    with pictures.report_style():
        details = [Part(analysis.name, list(_details(analysis))) for analysis in analyses]
    openings = [Section(a.name if len(analyses) > 1 else "Findings", [Points(findings(a))]) for a in analyses]
    closing = Section("Versions and seed", list(_versions(results)))
    if len(analyses) == 1:
        return [Part("", [*openings, *details[0].sections, closing])]
    return [Part("Findings", openings), *details, Part("", [closing])]


def _details(analysis: Analysis) -> Iterator[Section]:
    sampled = analysis.verification is not None
    writers: dict[str, Callable[[Analysis], Blocks]] = {
        "The model and its data": _model,
        "What is exact, and why": _exactness,
        "Prior against posterior": _prior_and_posterior,
        "MLE, MAP, exact and MCMC" if sampled else "MLE, MAP and exact posterior": _estimates,
        "Verification": _verification,
        "Sampler diagnostics": _diagnostics,
        "Posterior predictive check": _replications,
        "Prior sensitivity": _sensitivity,
        "Evidence": _evidence,
        "Comparison of groups": _comparisons,
    }
    for title, write in writers.items():
        if blocks := list(write(analysis)):
            yield Section(title, blocks)


def _note(text: str) -> Paragraph:
    return Paragraph(text, quiet=True)


def _left_out(omitted: Omitted) -> Paragraph:
    return _note(f"Left out. {omitted.reason}")


def _words(frame: pd.DataFrame, corner: str) -> Blocks:
    header = [corner, *(str(name).capitalize() for name in frame)] if corner else []
    rows = [list(map(str, row)) for row in frame[:_MOST_ROWS].itertuples()]
    if rows:
        yield Table(header, rows, numeric=False)
    if len(frame) > _MOST_ROWS:
        yield _note(f"The first {_MOST_ROWS} of {len(frame):,} rows.")


def _numbers(frame: pd.DataFrame, columns: dict[str, Callable[[Any], str]], corner: str = "") -> Table:
    """A table with those of the columns that hold anything."""
    records = frame.to_dict("records")
    cells = {title: [cell(record) for record in records] for title, cell in columns.items()}
    kept = {title: column for title, column in cells.items() if set(column) != {MISSING}}
    return Table([corner, *kept], list(zip(map(str, frame.index), *kept.values(), strict=True)))


def _value(name: str) -> Callable[[Any], str]:
    """A column with the digits that the row's interval warrants."""
    return lambda row: number(row.get(name, float("nan")), reach(row))


def _formatted(name: str, spec: str) -> Callable[[Any], str]:
    return lambda row: MISSING if pd.isna(row.get(name)) else format(row[name], spec).replace("-", "−")


def _interval(row: Any) -> str:
    return span(row["low"], row["high"])


def _prior_interval(row: Any) -> str:
    return (span if row["closed_form"] else rough_span)(row.get("prior_low", float("nan")), row.get("prior_high", 0))


def _shown(variables: list[Variable]) -> pd.DataFrame:
    return pd.concat([variable.table.iloc[variable.shown] for variable in variables])[:_MOST_ROWS]


def _selection(variables: list[Variable]) -> Blocks:
    if long := [f"{v.name} ({len(v.table):,})" for v in variables if len(v.shown) < len(v.table)]:
        yield _note(f"Of {joined(long)}, only the five highest and the five lowest elements are listed.")
    if sum(len(variable.shown) for variable in variables) > _MOST_ROWS:
        yield _note(f"The table stops at {_MOST_ROWS} rows.")


def _origin(sampler: str) -> str:
    return "as supplied" if sampler == "given draws" else f"from {sampler}"


def _model(analysis: Analysis) -> Blocks:
    is_model = analysis.verification is not None
    yield from _words(analysis.structure, "Variable" * is_model)
    if is_model and "definition" in analysis.structure:
        yield _note("Parameters are as PyMC holds them; f(…) is a function of the variables named.")
    yield from _words(analysis.data, "Data" * is_model)


def _exactness(analysis: Analysis) -> Blocks:
    yield from _words(analysis.explanation, "Variable")
    if set(analysis.explanation["status"]) != {"exact"}:
        few = " Here these are few enough to be integrated numerically." * (analysis.method == "quadrature")
        yield _note(_STATUS + few)


def _prior_and_posterior(analysis: Analysis) -> Blocks:
    variables = analysis.variables
    drawn = list(islice(pictures.prior_and_posterior(analysis), pictures.MOST_PICTURES + 1))
    yield Gallery(drawn[: pictures.MOST_PICTURES])
    notes = [f"Shaded areas and bars hold {PERCENT} of the posterior, with equal tails."]
    if any(v.closed_form and v.prior is not None and pictures.has_densities(analysis, v) for v in variables):
        notes.append("The likelihood is scaled to the posterior's height, with any other unknowns integrated out.")
    if smoothed := [v.name for v in variables if not v.closed_form]:
        notes.append(f"For {joined(smoothed)} they come from draws, so the ends of a vague prior are rough.")
    if bare := [v.name for v in variables if v.prior is None]:
        notes.append(f"No prior is shown for {joined(bare)}: it is improper, or cannot be drawn from directly.")
    if len(drawn) > pictures.MOST_PICTURES:
        notes.append(f"Only the first {pictures.MOST_PICTURES} pictures are shown.")
    yield _note(" ".join(notes))
    columns = {
        f"Prior {PERCENT}": _prior_interval,
        f"Posterior {PERCENT}": _interval,
        "Median": _value("median"),
    }
    yield _numbers(_shown(variables), columns)
    yield from _selection(variables)
    if len(_shown(variables)) < (total := sum(len(v.table) for v in variables)) <= _MOST_FOLDED:
        every = _numbers(pd.concat([v.table for v in variables]), columns)
        yield Table(every.header, every.rows, folded=f"All {total:,} rows")


def _estimates(analysis: Analysis) -> Blocks:
    shown, verification = _shown(analysis.variables), analysis.verification
    own = {"exact": "Exact", "quadrature": "Quadrature", "draws": "MCMC"}[analysis.method]
    columns = {"MLE": _value("mle"), "MAP": _value("map"), "find_MAP": _value("find_map")}
    columns |= {f"{own} mean": _value("mean")}
    if analysis.method != "draws":
        columns["MCMC mean"] = _value("mcmc_mean")
    columns[f"{own} sd"] = _value("sd")
    if analysis.method != "draws":
        columns["MCMC sd"] = _value("mcmc_sd")
    table = _numbers(shown, columns)
    yield table
    notes = ["The MLE ignores the prior; the MAP is the posterior's joint mode."]
    if analysis.method != "exact":
        notes = ["The MLE and the MAP of this model have no closed form, and are left out."]
    elif shown.reindex(columns=["mle", "map"]).isna().any(axis=None):
        notes.append("Either is missing where it does not exist, is not unique or has no formula here.")
    if "find_MAP" in table.header:
        notes.append("find_MAP is where PyMC's optimiser ended.")
    if analysis.method == "quadrature":
        notes.append(
            "The quadrature columns summarise independent draws, so a mean is good to a few hundredths of an sd."
        )
    elif analysis.method == "exact" and (drawn := [v.name for v in analysis.variables if not v.closed_form]):
        notes.append(f"For {joined(drawn)}, the exact columns summarise independent draws from the exact posterior.")
    if verification is not None:
        notes.append(f"The MCMC columns summarise the draws that were verified, {_origin(verification.sampler)}.")
    yield _note(" ".join(notes))


def _verification(analysis: Analysis) -> Blocks:
    if (verification := analysis.verification) is None:
        return
    yield Points([verdict(analysis), *(("bad", finding) for finding in verification.findings)])
    rows = [(check.name, check.status, check.message) for check in verification.checks]
    yield Table(["Check", "Outcome", "Detail"], rows, numeric=False)
    if verification.verdict == "pass" and verification.detectable is not None:
        yield Paragraph(str(verification.detectable))
    yield from (_note(f"Not checked. {sentence}") for sentence in verification.unchecked)
    if not verification.tests.empty:
        yield Gallery([pictures.agreement(verification)])
        yield _note(
            "The quantities that most deserve a look. Left: the draws under the exact density. Right: how far their "
            "cumulative distribution strays from the exact one, with the band that holds "
            f"{100 - 100 * verification.alpha:g}% of correct runs."
        )


def _diagnostics(analysis: Analysis) -> Blocks:
    if (verification := analysis.verification) is None:
        return
    table, count, chains = verification.table, verification.divergences, verification.chains
    divergences = "no record of divergences" if count is None else f"{count:,} divergence{'s' * (count != 1)}"
    yield Paragraph(
        f"{chains} chain{'s' * (chains != 1)} of {verification.draws:,} draws {_origin(verification.sampler)}, with "
        f"{divergences}. R-hat should be at most 1.01, and each effective sample size (ESS) at least 400."
    )
    columns = {
        "R-hat": _formatted("r_hat", ".3f"),
        "Bulk ESS": _formatted("ess_bulk", ",.0f"),
        "Tail ESS": _formatted("ess_tail", ",.0f"),
        "Error / MCSE": _formatted("error_mcse", "+.1f"),
        "Status": lambda row: str(row["status"]),
    }
    yield _numbers(verification.worst(_FEW_ROWS), columns)
    if table["error_mcse"].notna().any():
        yield _note("Error / MCSE is the draws' distance from the exact centre, in Monte Carlo standard errors.")
    if len(table) > _FEW_ROWS:
        yield _note(f"The {_FEW_ROWS} of {len(table):,} parameters that most deserve a look.")
    yield Gallery(list(pictures.chains(verification)))
    yield _note(
        "ArviZ's plots of the parameters with the fewest effective draws, with a colour for each chain. Chains that "
        "have mixed overlap in the trace plot, and stay near the middle of the rank plot. Its p-value is not adjusted "
        "for the number of plots, and plays no part in the verdict."
    )


def _replications(analysis: Analysis) -> Blocks:
    if isinstance(checks := analysis.replications, Omitted):
        yield _left_out(checks)
        return
    yield Points([fit(checks)])
    yield Gallery([pictures.replication(check) for check in checks[: pictures.MOST_PICTURES]])
    count = checks[0].replicates
    frames = [check.statistics.rename(index=lambda name, of=check.name: f"{of}: {name}") for check in checks]
    table = pd.concat(frames).sort_values("surprising", ascending=False, kind="stable")
    columns = {
        "Observed": lambda row: plain(row["observed"], reach(row)),
        f"{PERCENT} of replicates": _interval,
        "As extreme": lambda row: chance(row["tail"], count),
    }
    yield _numbers(table[:_MOST_ROWS], columns)
    yield _note(
        f"Each of {count:,} replicates is a data set simulated at one posterior draw. The last column is the share "
        "of them that lie at or beyond the observed value, on its side; under 1% counts as a misfit. A summary that "
        "a parameter fits directly, such as a mean or a total, will nearly always pass."
    )


def _sensitivity(analysis: Analysis) -> Blocks:
    if isinstance(sensitivity := analysis.sensitivity, Omitted):
        yield _left_out(sensitivity)
        return
    table = sensitivity.table
    if table["shift"].notna().any():
        yield Points([influence(sensitivity)])
    means = {"Half the weight": "half", "As given": "given", "Twice the weight": "double"}
    columns: dict[str, Callable[[Any], str]] = {
        title: lambda row, name=name: number(row[name], row["sd"])  # type: ignore[misc]
        for title, name in means.items()
        if name in table
    }
    columns |= {"Shift in sd": _formatted("shift", "+z.2f"), "Its error": _formatted("error", ".2f")}
    columns["Narrower by"] = _formatted("narrowing", "z.0%")
    yield _numbers(table.sort_values("shift", key=abs, ascending=False)[:_FEW_ROWS], columns)
    how = "Exact posterior means under priors that are worth fewer or more observations."
    if "error" in table:
        how = (
            f"Estimated by power-scaling: the prior density of {joined(sensitivity.priors)}, on the sampler's "
            "unconstrained scale, is squared. The error is Monte Carlo's; the method is exact only for Normal "
            "posteriors. It covers the quantities listed under Prior against posterior."
        )
    which = f" The {_FEW_ROWS} largest shifts of {len(table):,} are shown." * (len(table) > _FEW_ROWS)
    yield _note(f"{how}{which} A prior of another shape or centre could matter more.")


def _evidence(analysis: Analysis) -> Blocks:
    if isinstance(evidence := analysis.evidence, Omitted):
        yield _left_out(evidence)
        return
    how = "in closed form"
    if evidence.error is not None:
        how = f"by quadrature, with an estimated error of {max(evidence.error, 0.001):.1g} at most"
    value = f"{evidence.log_value:,.3f}".replace("-", "−")
    yield Paragraph(f"The log evidence, log p(data), is {value}, {how}.")
    yield _note(
        "It means little alone. Its difference from that of another model of the same data, in the same form, is "
        "the log Bayes factor, which depends on the priors more than the estimates do."
    )


def _comparisons(analysis: Analysis) -> Blocks:
    if isinstance(analysis.comparisons, Omitted):
        yield _left_out(analysis.comparisons)
        return
    for comparison in analysis.comparisons:
        yield from _comparison(comparison)


def _comparison(comparison: Comparison) -> Blocks:
    table, best = comparison.table, "lowest" if comparison.lower_is_better else "highest"
    yield Paragraph(winner(comparison))
    columns = {
        f"Chance of being {best}": lambda row: chance(row["prob_best"], comparison.draws),
        "Expected loss": lambda row: number(row["expected_loss"]),
        "Median": _value("median"),
        f"{PERCENT} interval": _interval,
    }
    yield _numbers(table[:_FEW_ROWS], columns, "Group")
    how = "By quadrature." if comparison.draws is None else f"From {comparison.draws:,} joint draws."
    which = f" The {_FEW_ROWS} likeliest of {len(table):,} groups are shown." * (len(table) > _FEW_ROWS)
    yield _note(
        f"{how} The expected loss is how far a group's {comparison.name} is expected to be from the {best} one.{which}"
    )


def _versions(results: Results) -> Blocks:
    models = [analysis for analysis in results.analyses if analysis.verification is not None]
    seed = "Not needed: no result here is simulated."
    if models:
        made_here = all(analysis.sampled_here for analysis in models)
        scope = "all sampling and simulation" if made_here else "the report's own simulations; it was given the draws"
        seed = f"{results.seed}, for {scope}."
    versions = ", ".join(f"{name} {version}" for name, version in results.versions.items())
    yield Table([], [("Written", results.date), ("Seed", seed), ("Versions", versions)], numeric=False)
