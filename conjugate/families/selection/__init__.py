"""Letting the data choose a prior: by evidence across groups, or by held-out likelihood."""

from .candidates import named_priors
from .choice import fit_prior
from .optima import Optimum, best_dirichlet
from .runaway import RunawayPriorError

__all__ = ["Optimum", "RunawayPriorError", "best_dirichlet", "fit_prior", "named_priors"]
