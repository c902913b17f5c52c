import tomllib
from pathlib import Path

import conjugate as cj

ROOT = Path(__file__).parents[1]


def test_every_subpackage_is_listed_for_the_wheel():
    found = {".".join(path.parent.relative_to(ROOT).parts) for path in ROOT.glob("conjugate/**/__init__.py")}
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    assert set(listed) == found | {"conjugate.models"}


def test_every_public_name_loads_and_is_documented():
    assert [name for name in cj.__all__ if not getattr(cj, name).__doc__] == []
