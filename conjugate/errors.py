"""The ways in which the library refuses to give a number."""


class ConjugateError(ValueError):
    """A refusal whose message is meant for the user. Any other exception is a fault of the library."""


class InputError(ConjugateError):
    """An argument is not what was expected."""


class NoUniqueModeError(ConjugateError):
    """The density has several modes, or none."""


class NoClosedFormError(ConjugateError):
    """The quantity exists, but no formula gives it."""


class ImproperError(ConjugateError):
    """The quantity needs a prior or posterior that integrates to one, and this one does not."""


class NotConjugateError(ConjugateError):
    """The model has variables without a closed-form posterior."""


class ImproperPosteriorError(ImproperError, NotConjugateError):
    """A PyMC model's posterior does not integrate to one, so no method can draw from it."""
