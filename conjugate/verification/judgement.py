"""From scores to a table of tests, and from that table to sentences."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from .checks import Check
from .quantities import JOINT_DENSITY, Quantities
from .rendering import significant
from .score_tests import SHARES, TAIL, adjust, measure

FEWEST_EFFECTIVE = 100
LARGEST_R_HAT = 1.05
_DISAGREEMENT = 1e-3  # the chance that agreeing chains are called apart
FAMILY_SHARES = {"marginal": 0.75, "conditional": 0.2, "joint": 0.05}
_MOST_FINDINGS = 8


def run_tests(quantities: list[Quantities]) -> pd.DataFrame:
    """One row for each quantity, with p-values adjusted over all of them."""
    if not quantities:
        return pd.DataFrame(columns=["kind", "variable", "p_value", "reference_size", "agreement"])
    frames = [
        measure(q.scores, q.reference_size)
        .set_axis(q.labels)
        .assign(kind=q.kind, variable=q.variable, description=q.description)
        for q in quantities
    ]
    measured = pd.concat(frames)
    return adjust(measured, measured["kind"].map(FAMILY_SHARES).to_numpy())


def unmixed(tests: pd.DataFrame) -> pd.Series:
    """Which quantities have too few effective draws, or chains that differ by more than chance."""
    if tests.empty:
        return pd.Series(dtype=bool)
    # Simulated references may have thinned the draws; ArviZ's ESS covers those variables.
    slow = np.isinf(tests["reference_size"]) & (tests[["ess_mean", "ess_spread"]].min(axis=1) < FEWEST_EFFECTIVE)
    return slow | (tests["agreement"] < _DISAGREEMENT / len(tests))


def check_draws(tests: pd.DataFrame, alpha: float) -> Check:
    if tests.empty:
        return Check("draws", "inconclusive", "No part of this model has an exact answer to compare with.")
    level = f"at an overall false-alarm rate of {100 * alpha:g}%"
    if wrong := int((tests["p_value"] <= alpha).sum()):
        extent = f" in {wrong} of {len(tests)} quantities" if len(tests) > 1 else ""
        message = f"The draws depart from the exact posterior{extent}, {level}."
        return Check("draws", "fail", message)
    counts = tests["kind"].value_counts()
    tested = ", ".join(f"{counts[kind]} {kind}" for kind in FAMILY_SHARES if kind in counts)
    return Check("draws", "pass", f"No departure in {len(tests) * len(SHARES)} tests ({tested}), {level}.")


def check_convergence(table: pd.DataFrame, tests: pd.DataFrame, divergences: int | None) -> Check:
    r_hat, bulk, tail = table["r_hat"].max(), table["ess_bulk"].min(), table["ess_tail"].min()
    facts = [] if np.isnan(r_hat) else [f"R-hat at most {r_hat:.3f}"]
    facts += [f"bulk ESS at least {bulk:,.0f}", f"tail ESS at least {tail:,.0f}"]
    facts += [] if divergences is None else [f"{divergences:,} divergence{'' if divergences == 1 else 's'}"]
    summary = ", ".join(facts)
    summary = f"{summary[0].upper()}{summary[1:]}."

    if stuck := [*table.index[poorly_mixed(table)], *tests.index[unmixed(tests)]]:
        message = (
            f"{summary} The chains disagree or give fewer than {FEWEST_EFFECTIVE} effective draws for "
            f"{listed(list(dict.fromkeys(stuck)))}, which could hide a large error. Run them longer."
        )
        return Check("convergence", "inconclusive", message)
    return Check("convergence", "note" if divergences or r_hat > 1.01 else "pass", summary)


def poorly_mixed(table: pd.DataFrame) -> pd.Series:
    """By ArviZ's diagnostics."""
    return (table["r_hat"] > LARGEST_R_HAT) | (table[["ess_bulk", "ess_tail"]].min(axis=1) < FEWEST_EFFECTIVE)


def findings(tests: pd.DataFrame, table: pd.DataFrame, alpha: float) -> list[str]:
    """What is off, worst first. A wrong marginal spoils what is built on it, so that goes unmentioned."""
    wrong = tests[tests["p_value"] <= alpha]
    if wrong.empty:
        return []
    if (marginal := wrong["kind"] == "marginal").any():
        wrong = wrong[marginal]
    # A named correlation says more than the joint density, and that more than one residual.
    clarity = np.select([wrong["kind"] != "joint", wrong.index == JOINT_DENSITY], [2, 1], 0)
    ranked = wrong.iloc[np.lexsort([-wrong["shift"].abs(), wrong["p_value"], clarity])]
    sentences = [_finding(str(label), row, table, alpha) for label, row in ranked[:_MOST_FINDINGS].iterrows()]
    if len(wrong) > _MOST_FINDINGS:
        sentences.append(f"{len(wrong) - _MOST_FINDINGS:,} more quantities are off.")
    return sentences


def _finding(label: str, test: Any, table: pd.DataFrame, alpha: float) -> str:
    if label == JOINT_DENSITY and test["p_extreme"] <= alpha and test["extreme"] < -8:
        return "Some draws are impossible: the posterior density is zero there."
    if test["kind"] == "joint" and label != JOINT_DENSITY:
        return f"The {label} is off: about {test['description']}."
    if test["kind"] == "joint":
        faults = "; ".join(_faults(test, alpha)).replace("the draws are", "it is").replace("the spread", "its spread")
        return f"The dependence between the parameters is wrong, as their {label} shows: {faults}."
    if test["kind"] == "conditional":
        return f"{label} ({test['description']}): {'; '.join(_faults(test, alpha))}."
    row = table.loc[[label]].iloc[0]
    mean, exact = (significant(row[column], row["exact_sd"]) for column in ("mcmc_mean", "exact_mean"))
    # Under a skewed law a shift stretches the scores, and to call that a wider spread could belie the sd.
    belied = (test["scale"] > 1) != (row["mcmc_sd"] > row["exact_sd"])
    return (
        f"{label}: {'; '.join(_faults(test, alpha, belied))} (mean {mean} and sd {row['mcmc_sd']:.3g}; "
        f"exact {exact} and {row['exact_sd']:.3g})."
    )


def _faults(test: Any, alpha: float, shift_suffices: bool = False) -> Iterator[str]:
    shift, scale = test["shift"], test["scale"]
    if abs(shift) > 3:  # scores saturate, and with them every other measure
        yield f"the draws are more than 3 sd too {'high' if shift > 0 else 'low'}"
        return
    shifted = test["p_mean"] <= alpha
    # The spread is tested about the exact centre, so a shift alone can trip it.
    scaled = test["p_spread"] <= alpha and abs(scale**2 - 1) > shift**2 / 4
    if shifted or (test["p_spread"] <= alpha and not scaled):
        shifted = True
        yield f"the draws are {abs(shift):.2f} sd too {'high' if shift > 0 else 'low'}"
    if scaled and not (shifted and shift_suffices):
        yield f"the spread is {abs(scale - 1):.0%} too {'wide' if scale > 1 else 'narrow'}"
    if shifted or scaled:
        return
    for side, place in (
        ("lower", f"below the exact {TAIL:.0%}"),
        ("upper", f"above the exact {1 - TAIL:.0%}"),
    ):
        if test[f"p_{side}"] <= alpha:
            weight = "heavy" if test[side] > TAIL else "light"
            yield f"the {side} tail is too {weight}, with {test[side]:.1%} of the draws {place} quantile"
    if test["p_extreme"] <= alpha:
        extreme = test["extreme"]
        yield f"a stray draw is at least {abs(extreme):.1f} sd too {'high' if extreme > 0 else 'low'}"


def listed(names: list[str]) -> str:
    shown = ", ".join(names[:4])
    return shown if len(names) <= 4 else f"{shown} and {len(names) - 4:,} more"
