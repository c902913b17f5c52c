import conjugate as cj


def test_every_public_name_loads_and_is_documented():
    assert [name for name in cj.__all__ if not getattr(cj, name).__doc__] == []
