"""Each kind of match as a block: its marginal likelihood, and its posterior given the other variables."""

from typing import Any

from . import base
from .finite import FiniteMatch
from .finite_block import FinitePosterior
from .gaussian.block import GaussianBlock, KnownSpread
from .gaussian.match import GaussianMatch
from .rates import RateMatch
from .rates_block import RateBlock
from .reader import Match
from .simplex import SimplexMatch
from .simplex_block import SimplexBlock
from .wishart import WishartMatch
from .wishart_block import WishartPosterior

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
