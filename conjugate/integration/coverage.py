"""Check a proposal far beyond its own draws, which cannot show the mass that they never reach.

Along lines through each mode, the density is integrated over the stretches where the proposal is far too thin. This
finds what no search for maxima can: a broad, low shoulder, such as the slab under a spike.
"""

from collections.abc import Sequence

import numpy as np

from conjugate.numerics import Array

from .budget import LogDensity
from .modes import Mode

_REACH = np.sinh(np.concatenate([np.arange(0.8, 5, 0.6), np.arange(5, 17, 1.0)]))  # standard deviations
_OFFSETS = np.concatenate([-_REACH[::-1], [0], _REACH])
_TOO_THIN = np.log(300)  # a weight this many times the mean is as good as never drawn
_MISSED_SHARE = 2e-3  # of the mass along a line
_CHECKED_MODES = 3


def uncovered(density: LogDensity, log_proposal: LogDensity, log_mass: float, modes: Sequence[Mode]) -> list[Mode]:
    """For each line with mass that the proposal misses, its mode moved and stretched to cover that mass."""
    found = []
    for mode in modes[:_CHECKED_MODES]:
        dims, covariance = len(mode.centre), mode.scale @ mode.scale.T
        axes = np.diag(np.linalg.inv(covariance).diagonal() ** -0.5)
        # Each coordinate alone, and with the others following it as they do near the mode.
        directions = np.concatenate([axes, covariance / np.sqrt(covariance.diagonal())[:, None]])
        points = (mode.centre + _OFFSETS[:, None] * directions[:, None]).reshape(-1, dims)
        logs = np.nan_to_num(density(points), nan=-np.inf, neginf=-np.inf)
        thin = ~(logs - log_proposal(points) - log_mass < _TOO_THIN).reshape(len(directions), -1)
        logs = logs.reshape(thin.shape)
        masses: Array = np.exp(logs - logs.max(axis=1, keepdims=True)) * np.gradient(_OFFSETS)
        shares = np.exp(mode.log_mass - modes[0].log_mass) * (masses * thin).sum(axis=1) / masses.sum(axis=1)
        if shares[line := int(np.argmax(shares))] > _MISSED_SHARE:
            weights = masses[line] * thin[line] / (masses[line] @ thin[line])
            middle = weights @ _OFFSETS
            spread = max(np.sqrt(weights @ (_OFFSETS - middle) ** 2), abs(middle) / 2) * directions[line]
            scale = np.linalg.qr(np.vstack([mode.scale.T, spread]), mode="r").T
            found.append(
                Mode(
                    mode.centre + middle * directions[line],
                    scale,
                    float(weights @ np.where(weights > 0, logs[line], 0)),
                )
            )
    return found
