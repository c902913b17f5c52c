"""The proposal of the hyperparameters: a Student-t mixture that also covers scales near zero."""

import numpy as np
from scipy.special import softmax

from conjugate.integration import IntegrationError, LogDensity, Mode, StudentMixture, tempered
from conjugate.numerics import Array

_DEPTH = 1.5  # below the mode, in the log of a scale: where its shoulder is centred
_WIDTH = 1.0  # of a shoulder along that axis, since a density that is flat in the scale falls as exp(u)
_NARROW = 0.5  # a wider mode reaches its shoulder through its own skew
_FOLLOWED = 3.0  # standard deviations, as far as the other hyperparameters follow the scale down
_OVERSAMPLING = 8.0
_SHARES = (0.005, 0.2)  # of the proposals: for one shoulder to be worth a component, and for all together

_ROUNDS, _POINTS_PER_DIMENSION, _MOST_POINTS = 6, 200, 4000
_LEAST_EFFECTIVE = 0.15  # of a round's points, to which its weights are tempered for the fit
_EVEN, _UNEVEN = 0.7, 0.3  # effective shares of a round: enough at once; enough if more rounds do not help
_PROGRESS = 1.15


class HyperProposal(StudentMixture):
    """Where the data allow a scale to vanish, the density of its log has a long, low shoulder.

    No fit to the mode's own draws finds it soon, and its weights are the noisiest, being far from where r was taken.
    So each shoulder has a component of its own, which gets several times its share.
    """

    def __init__(self, marginal: LogDensity, mode: Mode, scales: list[int]) -> None:
        covariance = mode.scale @ mode.scale.T
        shoulders = [_shoulder(mode, axis) for axis in scales if covariance[axis, axis] < _NARROW**2]
        centres = np.array([mode.centre, *(shoulder.centre for shoulder in shoulders)])
        heights = np.nan_to_num(marginal(centres), nan=-np.inf)
        modes = [Mode(own.centre, own.scale, height) for own, height in zip([mode, *shoulders], heights, strict=True)]
        wanted = _OVERSAMPLING * softmax([own.log_mass for own in modes])[1:]
        kept = np.flatnonzero(wanted > _SHARES[0])
        super().__init__([modes[0], *(modes[1 + i] for i in kept)], scales)
        self._least = np.minimum(wanted[kept], _SHARES[1] / max(len(kept), 1))
        self.shares = np.append(1 - self._least.sum(), self._least)

    def adapt(self, density: LogDensity, rng: np.random.Generator) -> None:
        """Refit to a few rounds of weighted draws, until the weights stop growing more even."""
        rounds, best = [], 0.0
        for number in range(_ROUNDS):
            points, log_proposal = self.draw(min(_POINTS_PER_DIMENSION * (self.dims + 1), _MOST_POINTS), rng)
            logs = density(points) - log_proposal
            efficiency = 1 / np.square(tempered(logs, 0)).sum() / len(logs)
            weights = tempered(logs, _LEAST_EFFECTIVE * len(logs))
            rounds.append((points, weights / (weights @ weights)))  # pooled by how much each knows
            points, weights = map(np.concatenate, zip(*rounds[-3:], strict=True))
            self.refit(points, weights / weights.sum(), rng)
            if efficiency > _EVEN or (_UNEVEN < efficiency < _PROGRESS * best):
                return
            best = max(best, efficiency)
            if best < _UNEVEN * (number - 1) / _ROUNDS:
                break
        if best < _UNEVEN / 2:
            raise IntegrationError("no proposal came close to the posterior")

    def refit(self, points: Array, weights: Array, rng: np.random.Generator, split: bool = False) -> None:
        super().refit(points, weights, rng, split)
        others = np.maximum(self.shares[1:], self._least)
        self.shares = np.append(self.shares[0], others) / (self.shares[0] + others.sum())


def _shoulder(mode: Mode, axis: int) -> Mode:
    row = mode.scale[axis]
    along = row / np.linalg.norm(row)  # the whitened direction in which this scale grows fastest
    centre = mode.centre - _FOLLOWED * mode.scale @ along
    centre[axis] = mode.centre[axis] - _DEPTH
    scale = mode.scale.copy()
    scale[axis] = _WIDTH * along
    return Mode(centre, scale)
