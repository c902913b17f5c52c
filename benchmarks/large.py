"""The models on which nutpie takes minutes."""

from collections.abc import Iterator

from benchmarks.harness import Row
from benchmarks.models.multilevel import nyc_injuries
from benchmarks.models.structured import course_ratings
from benchmarks.race import race


def rows() -> Iterator[Row]:
    yield race("73,421 ratings, 4,100 crossed effects", course_ratings(), 5)
    yield race("BYM2, 3,842 effects", nyc_injuries(), 5)
