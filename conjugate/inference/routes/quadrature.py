"""Up to some dozens of continuous scalars remain, and are integrated numerically."""

from functools import partial

import xarray as xr

from conjugate.errors import ImproperPosteriorError
from conjugate.graph.snapshot import Refusal
from conjugate.integration import MOST_DIMENSIONS, Budget, Target, Unbounded, integrate
from conjugate.structures import Block

from ..coordinates import Coordinates
from ..density import CollapsedDensity, PlanDensity, prior_density
from ..plan import Plan, names
from ..priors import check_continuous, is_flat
from ..starts import DataUnits, hints, images
from .base import SECONDS_PER_ELEMENT, Request, Route
from .mcmc import nuts_seconds

# Integrating a block out pays while an evaluation costs at most this much per term that it replaces,
_WORK_PER_TERM = 200
_FREE_WORK = 500_000  # or is small anyway.
_SEARCH_POINTS, _POINTS_PER_DIMENSION, _PROPOSALS_PER_DRAW = 5000, 1000, 2  # typical of a run
_SECONDS_PER_CALL = 6e-4  # of the density, whatever the points
_SECONDS_PER_COORDINATE = 4e-8
_GRADIENTS_PER_DRAW = 30  # that NUTS needs at least, with tuning; each is taken to cost one evaluation of ours
_MANY_EFFECTS = 12


class Quadrature(Route):
    method = "quadrature"

    def __init__(self, plan: Plan) -> None:
        for block in filter(_too_dear, plan.blocks):
            plan = plan.without(
                block, f"conjugate given {names(block.match.given)}, but cheaper to integrate numerically"
            )
        check_continuous(plan.remaining)
        scalars = sum(site.size for site in plan.remaining)
        if scalars <= 2 * MOST_DIMENSIONS:  # constraints can take away about half
            self._coordinates = Coordinates(plan.snapshot, plan.remaining)
            scalars = self._coordinates.dimensions
        if not 0 < scalars <= MOST_DIMENSIONS:
            raise Refusal(f"{scalars:,} scalars remain, and quadrature takes up to {MOST_DIMENSIONS}")
        self._density = PlanDensity(plan)
        self.defers = sum(site.size for site in plan.remaining if site.parents) > _MANY_EFFECTS or scalars > 32
        super().__init__(plan)

    @property
    def description(self) -> str:
        remaining = names(self.plan.remaining)
        if not self.plan.solved:
            return f"{remaining} integrated numerically"
        return f"{names(self.plan.solved)} in closed form given {remaining}, integrated numerically"

    def cost(self, draws: int) -> float:
        points = _SEARCH_POINTS + _POINTS_PER_DIMENSION * self._coordinates.dimensions + _PROPOSALS_PER_DRAW * draws
        return points * self._seconds(self._density.cost)

    def _seconds(self, cost: float) -> float:
        return SECONDS_PER_ELEMENT * cost + _SECONDS_PER_COORDINATE * self._coordinates.dimensions

    def run(self, request: Request) -> xr.DataTree:
        budget = Budget(self._mcmc_seconds(request.size), self.method, bool(request.options.get("quiet")))
        budget.stage = "integrating"
        budget.require(_SEARCH_POINTS * self._seconds(self._density.cost))
        try:
            integral = integrate(self._target(request, budget), request.size, request.rng, budget)
        except Unbounded as unbounded:
            if not any(map(is_flat, self.plan.rest)):  # then floating point gave out, on a density that dies away
                raise
            name = self._coordinates.site_of(unbounded.axis).name
            raise ImproperPosteriorError(
                f"the posterior is improper: its density does not die away along {name}. Give {name} a proper prior"
            ) from None
        given, _ = self._coordinates.constrain(integral.draws)
        return self._completed(request, given, integral.log_mass, integral.error, repeated_draws=integral.repeats)

    def _mcmc_seconds(self, draws: int) -> float:
        """`nuts_seconds` counts terms, which is too little where one is dear, as a Gaussian process is."""
        cost = self._density.cost - sum(block.cost for block in self.plan.blocks if _is_continuous(block))
        draws = max(draws, 2000)  # tuning does not shrink with the draws
        return max(nuts_seconds(self.plan.snapshot.sites, draws), _GRADIENTS_PER_DRAW * draws * self._seconds(cost))

    def _target(self, request: Request, budget: Budget) -> Target:
        coordinates = self._coordinates
        seconds = self._seconds(self._density.cost)
        density = CollapsedDensity(self.plan, request.cores, self._density, coordinates)
        prior = CollapsedDensity(self.plan, 1, prior_density(self.plan), coordinates)
        return Target(
            budget.metered(density, seconds, _SECONDS_PER_CALL),
            coordinates.dimensions,
            sources=[coordinates.draw_prior, DataUnits(coordinates, self.plan.sites)],
            hints=hints(coordinates, request.starts),
            log_prior=prior,
            images=partial(images, coordinates),
            scales=coordinates.scales,
            seconds=seconds,
        )


def _is_continuous(block: Block) -> bool:
    return bool(block.match.given) and all(site.value.dtype == "float64" for site in block.match.latents)


def _too_dear(block: Block) -> bool:
    terms = sum(site.size for site in block.match.sites)
    return _is_continuous(block) and block.cost > _WORK_PER_TERM * terms + _FREE_WORK
