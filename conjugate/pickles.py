"""The migration of pickles from release 0.1.0. tests/io/test_pickles.py opens some that it wrote.

A pickle names attributes, and the modules of its classes and functions. Attributes are renamed here;
a class or function that has moved is still found under its old name.
"""

_RENAMED = {"_law": "_distribution", "root": "cholesky", "peak": "max_log_likelihood", "_peak": "_maximum"}


class Migrating:
    """An object that is unpickled with today's names for its attributes."""

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update({_RENAMED.get(name, name): value for name, value in state.items()})
