"""The plain sentences with which a report opens."""

import math
from collections.abc import Iterator
from typing import Any

from conjugate.reporting.results import Analysis, Comparison, Omitted, Replication, Sensitivity, Variable

from .document import Tone
from .numbers import PERCENT, chance, joined, number, plain, reach, span

type Finding = tuple[Tone, str]

_MOST_ESTIMATES = 6
_CLEAR = 0.9
_MATTERS = 0.25  # posterior sds
_NARROWS = 0.15  # a posterior that is all prior narrows by 0.29
_OUTCOMES = {"pass": "passed", "inconclusive": "was inconclusive", "fail": "failed"}
_TONES: dict[str, Tone] = {"pass": "good", "inconclusive": "warning", "fail": "bad"}


def findings(analysis: Analysis) -> list[Finding]:
    """Doubts about the numbers first, then the answers, then how far the model can be trusted."""
    estimates = [sentence for variable in _by_interest(analysis) for sentence in _estimates(variable)]
    found = list(_doubts(analysis))
    found += [("plain", sentence) for sentence in estimates[:_MOST_ESTIMATES]]
    if not isinstance(analysis.comparisons, Omitted):
        found += [("plain", winner(comparison)) for comparison in analysis.comparisons[:3]]
    found.append(_computation(analysis))
    if not isinstance(analysis.replications, Omitted):
        found.append(fit(analysis.replications))
    if not isinstance(analysis.sensitivity, Omitted) and analysis.sensitivity.table["shift"].notna().any():
        found.append(influence(analysis.sensitivity))
    return found


def verdict(analysis: Analysis) -> Finding:
    assert analysis.verification is not None
    return _TONES[analysis.verification.verdict], analysis.verification.headline


def _doubts(analysis: Analysis) -> Iterator[Finding]:
    if (verification := analysis.verification) is None:
        return
    status = {check.name: check.status for check in verification.checks}
    if "fail" in (status["density"], status["mode"]):
        yield "bad", "Do not rely on the numbers below: the closed form and the model's own density disagree."
    elif analysis.method != "draws":
        return
    elif verification.verdict == "fail":
        yield "bad", "Do not rely on the numbers below: they come from draws that failed the verification."
    elif status["convergence"] == "inconclusive":
        yield "bad", "Do not rely on the numbers below: they come from chains that have not mixed."
    elif count := verification.divergences:
        yield "warning", f"The numbers below may be biased: {count:,} of the sampler's draws diverged."


def _by_interest(analysis: Analysis) -> list[Variable]:
    """Short variables first, and last those by group that are not compared, such as the raw half of a pair."""
    compared = [] if isinstance(analysis.comparisons, Omitted) else [one.name for one in analysis.comparisons]
    raw = [v.name for v in analysis.variables if v.by_group and compared and v.name not in compared]
    # Covariances have mixed units, and seldom are the answer.
    plainer = [variable for variable in analysis.variables if not variable.symmetric]
    return sorted(plainer or analysis.variables, key=lambda v: (v.name in raw, len(v.table) > 4))


def _estimates(variable: Variable) -> Iterator[str]:
    table = variable.table
    if len(table) <= 4:
        for label, row in table[table["sd"] != 0].iterrows():
            yield f"{label} {_estimate(row, variable.posterior.discrete)}."
        return
    lowest, highest = int(table["median"].argmin()), int(table["median"].argmax())
    least, most = (plain(table["median"].iloc[row], reach(table.iloc[row])) for row in (lowest, highest))
    what = "groups" if variable.by_group else "elements"
    yield (
        f"Over its {len(table):,} {what}, the posterior median of {variable.name} runs from "
        f"{least} at {table.index[lowest]} to {most} at {table.index[highest]}."
    )


def _estimate(row: Any, discrete: bool) -> str:
    # A mean outside its own interval, or none at all, says little about a heavy-tailed posterior.
    centre = "mean" if discrete or row["low"] <= row["mean"] <= row["high"] else "median"
    value = f"has a posterior {centre} of {number(row[centre], reach(row))}"
    if row["low"] == row["high"]:
        return f"{value}, and is {plain(row['low'])} with at least {PERCENT} probability"
    ends = span(row["low"], row["high"]).replace(" to ", " and ")
    return f"{value}, and lies between {ends} with {'at least ' * discrete}{PERCENT} probability"


def winner(comparison: Comparison) -> str:
    (first, second), (best, next_best) = comparison.table.index[:2], comparison.table["prob_best"].iloc[:2]
    rank = f"the {'lowest' if comparison.lower_is_better else 'highest'} {comparison.name}"
    odds, runner_up = chance(best, comparison.draws), f"group {second} ({chance(next_best, comparison.draws)})"
    low, median, high = comparison.lead
    lead = f"The difference, {first} less {second}, is about {number(median, (high - low) / 3)}"
    lead += f" ({PERCENT} interval {span(low, high)})."
    if best >= _CLEAR:
        return f"Group {first} has {rank} with probability {odds}, ahead of {runner_up}. {lead}"
    return f"No group clearly has {rank}: the likeliest are group {first} ({odds}) and {runner_up}. {lead}"


def _computation(analysis: Analysis) -> Finding:
    if (verification := analysis.verification) is None:
        return "good", "Every number is exact: it comes from the closed-form posterior, with no sampling."
    source = {
        "exact": "The posterior is exact.",
        "quadrature": "The estimates come from independent draws, made by numerical integration and not by MCMC.",
        "draws": "The estimates come from the sampler's draws.",
    }[analysis.method]
    tone, headline = verdict(analysis)
    outcome, reason = _OUTCOMES[verification.verdict], headline.partition(": ")[2]
    detail = f" {verification.findings[0]}" if verification.findings else ""
    if analysis.method == "draws" and not detail:
        detail = "".join(f" {check.message}" for check in verification.checks if check.name == "convergence")
    return tone, f"{source} Verification {outcome}: {reason}{detail}"


def fit(replications: list[Replication]) -> Finding:
    missed = [
        f"in {check.name}, the {statistic} is {plain(row['observed'], reach(row))}, where {PERCENT} of simulated data "
        f"sets have {span(row['low'], row['high'])}"
        for check in replications
        for statistic, row in check.statistics[check.statistics["surprising"]].iterrows()
    ]
    if missed:
        more = f"; and {len(missed) - 2} more" if len(missed) > 2 else ""
        return "warning", f"The model does not reproduce some features of the data: {'; '.join(missed[:2])}{more}."
    checked = joined(list(dict.fromkeys(name for check in replications for name in check.statistics.index)))
    return "good", f"Data simulated from the model match the observed {checked}."


def influence(sensitivity: Sensitivity) -> Finding:
    table = sensitivity.table
    worst = int(table["shift"].abs().argmax())
    shift, error = table["shift"].iloc[worst], table["error"].iloc[worst] if "error" in table else 0.0
    estimated = "error" in table
    size = f"{'about ' * estimated}{abs(shift):.2f} posterior sd"
    move = f"would move {table.index[worst]} {'up' if shift > 0 else 'down'} by {size}"
    change = f"giving the prior on {joined(sensitivity.priors)} twice its weight"
    if abs(shift) - 2 * error >= _MATTERS:
        return "warning", f"The prior matters: {change} {move}."
    tightest = int((table["narrowing"] - 2 * table.get("error", 0)).argmax())
    if (narrowing := table["narrowing"].iloc[tightest]) - 2 * error >= _NARROWS:
        by = f"{'about ' * estimated}{narrowing:.0%}"
        return "warning", f"The prior matters: {change} would cut the sd of {table.index[tightest]} by {by}."
    if abs(shift) + 2 * error >= _MATTERS:
        return "plain", f"The prior may matter: {change} {move}, give or take {2 * error:.2f}."
    bound = max(math.ceil(100 * (abs(shift) + 2 * error)), 1) / 100
    scope = "listed estimate" if estimated else "estimate of finite sd" if table["shift"].isna().any() else "estimate"
    limit = f"{'about ' * estimated}{bound:.2f} sd"
    return "good", f"The prior matters little: twice its weight would move no {scope} by more than {limit}."
