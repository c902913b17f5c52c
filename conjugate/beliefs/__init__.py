"""What all conjugate families share: taking in data, and answering from the posterior."""

from .reduced import Reduced
from .updating import Belief, Options, UnknownLabelError

__all__ = ["Belief", "Options", "Reduced", "UnknownLabelError"]
