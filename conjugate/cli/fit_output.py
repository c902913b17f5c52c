"""The result of `conjugate fit` as a table, CSV or JSON."""

import json
import math
from argparse import Namespace
from collections.abc import Hashable
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from conjugate.data import label_text
from conjugate.errors import ImproperError
from conjugate.families import Family
from conjugate.io import csv_text, folded, table_text

from .fit_model import command_name

MOST_COMPARED = 10_000  # groups that are compared unasked


def render(post: Family, dropped: int, args: Namespace) -> str:
    """All of standard output."""
    try:
        summary = post.summary(ci_prob=args.ci_prob)
    except ImproperError as error:
        raise ValueError(f"{error} Pass one with --prior.") from None
    compared, comparison, note = _comparison(post, args)
    if args.format == "json":
        return json.dumps(_plain(_document(post, dropped, summary, compared, comparison)), indent=2) + "\n"
    if comparison is not None:
        summary = _beside(summary, post, compared, comparison)
    if args.format == "csv":
        return csv_text(summary)
    facts = [f"{_rows(post):,} rows"]
    facts += [f"{dropped:,} of them dropped in this run for a missing value"] if dropped else []
    facts += [] if post.groups is None else [f"{len(post.groups):,} groups"]
    facts += [f"log evidence {post.log_evidence:.10g}"] if post.proper else []
    head = f"Prior: {_prior_text(post)}\nData: {', '.join(facts)}"
    return "\n\n".join(part for part in (head, table_text(summary), note) if part) + "\n"


def lookalikes(post: Family) -> str:
    """A note on the first two labels that may be one label typed in two ways."""
    for labels in (post.groups or (), post.labels or ()):
        seen: dict[str, str] = {}
        for text in map(label_text, labels):
            if (first := seen.setdefault(folded(text).rstrip("."), text)) != text:
                return f"conjugate fit: note: {first!r} and {text!r} are counted apart, since labels stay as typed.\n"
    return ""


def _comparison(post: Family, args: Namespace) -> tuple[str, Any, str]:
    """What is compared between the groups, the table, and a sentence on it or on why there is none."""
    if post.groups is None or len(post.groups) < 2:
        if args.compare:
            raise ValueError("--compare needs at least two groups; pass --by.")
        return "", None, ""
    name = args.compare or next(iter(post.variables))
    if not args.compare and (post.variables[name] or len(post.groups) > MOST_COMPARED):
        example = post.group(post.groups[0]).element_labels(name)[-1]
        return "", None, f"To compare the groups, name a quantity, as in --compare {example!r}."
    from conjugate.decisions import compare

    try:
        table = compare(post, lower_is_better=args.lower_is_better, variable=name)
    except ValueError as error:
        if args.compare:
            raise ValueError(f"--compare: {error}") from None
        return "", None, f"The groups are not compared: {error}"
    best = int(np.argmax(table["prob_best"]))
    end = "lowest" if args.lower_is_better else "highest"
    note = (
        f"Group {label_text(post.groups[best])!r} is the likeliest to have the {end} {name}, with probability "
        f"{table['prob_best'].iloc[best]:.4g}."
    )
    return name, table, note


def _beside(summary: Any, post: Family, compared: str, comparison: Any) -> Any:
    """The summary, with the comparison in the rows of the quantity that was compared."""
    assert post.groups is not None
    one = post.group(post.groups[0])
    names = [label for name in one.variables for label in one.element_labels(name) * len(post.groups)]
    rows = np.array(names) == compared
    columns = np.full((len(summary), comparison.shape[1]), np.nan)
    columns[rows] = comparison.to_numpy()
    return pd.concat([summary, pd.DataFrame(columns, summary.index, comparison.columns)], axis=1)


def _document(post: Family, dropped: int, summary: Any, compared: str, comparison: Any) -> dict[str, Any]:
    coords = post.coords
    cells = [
        {"variable": name, **dict(zip(dims, labels, strict=True))}
        for name, dims in post.dims.items()
        for labels in product(*(coords[dim] for dim in dims))
    ]
    rows = zip(summary.index, cells, summary.to_dict("records"), strict=True)
    document = {
        "family": command_name(type(post)),
        "prior": _prior_text(post),
        "rows": _rows(post),
        "dropped": dropped,
        "groups": post.groups,
        "labels": post.labels,
        "hyperparameters": post.hyperparameters,
        "log_evidence": post.log_evidence if post.proper else None,
        "summary": [{"parameter": parameter, **cell, **values} for parameter, cell, values in rows],
    }
    if comparison is not None:
        groups: list[tuple[Hashable, Any]] = list(zip(post.groups or (), comparison.to_dict("records"), strict=True))
        document["comparison"] = [{"group": group, "variable": compared, **values} for group, values in groups]
    return document


def _rows(post: Family) -> int:
    return 0 if post.data is None else post.data.count + _rows(post.prior)


def _prior_text(post: Family) -> str:
    first = post.prior.prior
    return repr(first) if first.proper else f"{type(first).__name__}.{first.recipe[0]}, which is improper"


def _plain(value: Any) -> Any:
    """What strict JSON can hold: a moment that is infinite or undefined becomes null."""
    if isinstance(value, Family):
        value = value.hyperparameters
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value if value is None or isinstance(value, str | int | float) else str(value)
