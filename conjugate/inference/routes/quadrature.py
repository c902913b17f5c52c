"""A few continuous scalars remain, and are integrated numerically."""

import numpy as np
import xarray as xr

from conjugate.errors import ImproperPosteriorError
from conjugate.graph.snapshot import Refusal
from conjugate.integration import MOST_DIMENSIONS, IntegrationError, Unbounded, integrate

from ..density import CollapsedDensity
from ..plan import Plan, names
from ..priors import is_proper
from .base import SECONDS_PER_ELEMENT, Request, Route


class Quadrature(Route):
    method = "quadrature"

    def __init__(self, plan: Plan) -> None:
        for block in plan.blocks:
            if block.match.given and block.cost > 200 * sum(site.size for site in block.match.sites) + 500_000:
                raise Refusal(f"integrating out {names(block.match.latents)} costs more than NUTS")
        if not any(block.match.given for block in plan.blocks):
            raise Refusal("nothing is conjugate given the rest")
        if discrete := [site for site in plan.remaining if site.value.dtype != "float64"]:
            raise Refusal(f"{names(discrete)} is discrete")
        if (scalars := sum(site.size for site in plan.remaining)) > MOST_DIMENSIONS:
            raise Refusal(f"{scalars:,} scalars remain, and quadrature takes {MOST_DIMENSIONS}")
        super().__init__(plan)

    @property
    def description(self) -> str:
        return f"{names(self.plan.solved)} in closed form given {names(self.plan.remaining)}, integrated numerically"

    def cost(self, draws: int) -> float:
        return SECONDS_PER_ELEMENT * (10_000 + 3 * draws) * sum(block.cost for block in self.plan.blocks)

    def run(self, request: Request) -> xr.DataTree:
        try:
            density = CollapsedDensity(self.plan, request.cores)
            with np.errstate(all="ignore"):
                integral = integrate(density, density.dimensions, request.size, request.rng)
        except NotImplementedError as error:
            raise IntegrationError(f"an operation of the model cannot be evaluated on a grid ({error})") from None
        except Unbounded as unbounded:
            if is_proper(self.plan.rest):  # then floating point gave out, on a density that does die away
                raise
            name = density.site_of(unbounded.axis).name
            raise ImproperPosteriorError(
                f"the posterior is improper: its density does not die away along {name}. Give {name} a proper prior"
            ) from None
        given, _ = density.constrain(integral.draws)
        return self._completed(request, given, integral.log_mass, integral.error)
