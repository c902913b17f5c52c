"""Groups whose effects are not Gaussian, or not linear, beside nutpie."""

from collections.abc import Iterator

from benchmarks.coverage import build
from benchmarks.harness import Row
from benchmarks.models.hierarchical import heavy_tailed_effects
from benchmarks.models.textbook import bugs, fourth, gelman, third
from benchmarks.race import race, title

TEXTBOOK = (
    gelman.beta_blockers,
    bugs.orange_trees,
    third.theophylline,
    third.location_and_scale_by_person,
    third.multilevel_choice,
    fourth.fish_growth,
)


def rows() -> Iterator[Row]:
    yield from (race(title(example), build(example), 2) for example in TEXTBOOK)
    yield race("Student-t effects, 200 groups", heavy_tailed_effects(200), 2, lambda: heavy_tailed_effects(2000))
