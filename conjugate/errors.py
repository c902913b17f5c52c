"""The ways in which the library refuses to give a number."""


class NoUniqueModeError(ValueError):
    """The density has several modes, or none."""


class NoClosedFormError(ValueError):
    """The quantity exists, but no formula gives it."""


class ImproperError(ValueError):
    """The quantity needs a prior or posterior that integrates to one, and this one does not."""


class NotConjugateError(ValueError):
    """The model has variables without a closed-form posterior."""


class ImproperPosteriorError(ImproperError, NotConjugateError):
    """A PyMC model's posterior does not integrate to one, so no method can draw from it."""
