"""Each kind of match as a block: its marginal likelihood, and its posterior given the other variables."""

from typing import Any

from conjugate.graph.finite import FiniteMatch
from conjugate.graph.gaussian import GaussianMatch
from conjugate.graph.rates import RateMatch
from conjugate.graph.reader import Match
from conjugate.graph.simplex import SimplexMatch
from conjugate.graph.wishart import WishartMatch

from . import base
from .finite import FinitePosterior
from .gaussian import GaussianBlock, KnownSpread
from .rates import RateBlock
from .simplex import SimplexBlock
from .wishart import WishartPosterior

type Block = base.Block[Any]


def make_block(match: Match) -> Block:
    match match:
        case SimplexMatch():
            return SimplexBlock(match)
        case RateMatch():
            return RateBlock(match)
        case GaussianMatch():
            return GaussianBlock(match) if match.given else base.ExactBlock(match, KnownSpread(match))
        case WishartMatch():
            return base.ExactBlock(match, WishartPosterior(match))
    assert isinstance(match, FiniteMatch)
    return base.ExactBlock(match, FinitePosterior(match))
