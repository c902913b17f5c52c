import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")

DATA = Path(os.environ.get("CONJUGATE_DATA", Path(__file__).parents[2] / "shared" / "data"))


@pytest.fixture(scope="session")
def data_file():
    """Maps a file name to its path in CONJUGATE_DATA. Skips where it is absent, except in CI."""

    def find(name):
        if not (DATA / name).exists():
            stop = pytest.fail if os.environ.get("CONJUGATE_REQUIRE_DATA") else pytest.skip
            stop(f"{name} not found: set CONJUGATE_DATA to the folder that holds it")
        return DATA / name

    return find
