"""How often an A/B test's interval covers the true lift in revenue, and how often it picks an arm among equals.

python -m benchmarks.ab_error_rates [TESTS]
"""

import sys
from collections.abc import Callable

import numpy as np

import conjugate as cj
from conjugate.numerics import Array

RATE = 0.05
ORDERS: dict[str, Callable[[np.random.Generator, int], Array]] = {
    "Gamma, shape 2": lambda rng, size: rng.gamma(2, 20, size),
    "Log-normal, sigma 0.7": lambda rng, size: rng.lognormal(3, 0.7, size),
    "Log-normal, sigma 1.5": lambda rng, size: rng.lognormal(3, 1.5, size),
    "Three prices": lambda rng, size: rng.choice([9.0, 19.0, 199.0], size, p=[0.6, 0.35, 0.05]),
}


def rates(orders: str, expected_orders: int, model: str, tests: int) -> tuple[float, float]:
    """Both arms are the same: the share of 89% intervals that hold 0, and of decisions for the new arm."""
    rng, visitors, covered, chosen = np.random.default_rng(0), int(expected_orders / RATE), 0, 0
    for _ in range(tests):
        spend = (rng.random(2 * visitors) < RATE) * ORDERS[orders](rng, 2 * visitors)
        test = cj.ab_test(
            {"arm": np.repeat([0, 1], visitors), "spend": spend}, "arm", revenue="spend", order_value=model
        )
        test.outcomes.draws = 4000  # enough for a rate over many tests
        above = cj.contrast(test, 1, 0).prob_greater
        covered, chosen = covered + (0.055 < above < 0.945), chosen + (above >= 0.95)
    return covered / tests, chosen / tests


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 1000
    for name in ORDERS:
        for size in (20, 300):
            found = (rates(name, size, model, count) for model in ("gamma", "lognormal"))
            print(f"| {name} | {size} |", " | ".join(f"{covered:.1%} | {chosen:.1%}" for covered, chosen in found), "|")
