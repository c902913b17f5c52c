"""Regressions on 100,000 and 1,000,000 distinct rows, beside nutpie.

On a million rows nutpie would take most of an hour in all. Each of its gradients is a pass over the rows, so there it
is given the ESS of its run on 100,000, and ten times that run's time less the time of a run on 1,000.
"""

from collections.abc import Iterator

import conjugate as cj
from benchmarks.harness import Row, peak_mb, timed
from benchmarks.models.small import LONG
from benchmarks.race import OPTIONS, Declare, effective_draws, race, title


def on_a_million(declare: Declare, shorter: Row) -> Row:
    model, overhead = declare(1_000_000), race("", declare(1000), None).peer_seconds
    seconds, ours = timed(lambda: cj.sample(model, **OPTIONS))
    work, ess = f"{title(declare)}, 1,000,000 rows ({ours.posterior.attrs['method']})", effective_draws(ours, model)[0]
    peer_seconds, memory = 10 * (shorter.peer_seconds - overhead), peak_mb(lambda: cj.sample(model, **OPTIONS))
    return Row(work, "nutpie, extrapolated", seconds, peer_seconds, 10, ess.min(), shorter.peer_ess, memory)


def rows() -> Iterator[Row]:
    for declare in LONG:
        yield (shorter := race(f"{title(declare)}, 100,000 rows", declare(100_000), 10))
        yield on_a_million(declare, shorter)
