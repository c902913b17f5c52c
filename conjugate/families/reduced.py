"""Where pickles from release 0.1.0 look for `Reduced`."""

from conjugate.beliefs import Reduced as Reduced
