"""A weighted sample of the whole input box, on which emulators need predict only once.

The sampler's shells and its last population cover the box between them, most densely where the
region is. So the same points serve when a judgement is tightened and when it is loosened.
"""

from collections.abc import Callable, Sequence

import numpy as np

from hmwidgets.arrays import Floats, Ints
from hmwidgets.emulate.emulator_set import EmulatorSet
from hmwidgets.emulate.protocol import Prediction
from hmwidgets.match.sampler import Shell

_BLOCK_NUMBERS = 49_152


class _Memo:
    """Rows of means and variances, each worked out when it is first asked for."""

    def __init__(self, shape: tuple[int, int], compute: Callable[[Ints], Prediction]) -> None:
        self.mean, self.variance = np.empty(shape), np.empty(shape)
        self._known, self._compute = np.zeros(shape[0], bool), compute

    def fill(self, rows: Ints) -> _Memo:
        if len(new := rows[~self._known[rows]]):
            self.mean[new], self.variance[new] = self._compute(new)
            self._known[new] = True
        return self

    def take(self, rows: Ints, columns: Ints | None = None) -> Prediction:
        """Return ascending rows. Where none is skipped, they are not copied."""
        run = len(rows) > 0 and rows[-1] - rows[0] + 1 == len(rows)
        parts = (
            part[rows[0] : rows[-1] + 1] if run else part.take(rows, axis=0)
            for part in (self.mean, self.variance)
        )
        if columns is None or len(columns) == self.mean.shape[1]:
            return Prediction(*parts)
        return Prediction(*(part.take(columns, axis=1) for part in parts))


class Cloud:
    """Points, the share of the box that each stands for, and how many waves each one passed.

    ``shells[k]`` covers what wave k removed, and the last entry the region that is left.
    ``emulators[k]`` are wave k's.
    """

    def __init__(self, shells: Sequence[Sequence[Shell]], emulators: Sequence[EmulatorSet]) -> None:
        strata = [(k, shell) for k, own in enumerate(shells) for shell in own]
        strata = [(k, shell) for k, shell in strata if len(shell.points)]
        sizes = np.array([len(shell.points) for _, shell in strata])
        levels, volumes = np.array([k for k, _ in strata]), [shell.volume for _, shell in strata]
        self.points = np.asfortranarray(np.concatenate([shell.points for _, shell in strata]))
        self.weights, self.level = np.repeat(volumes / sizes, sizes), np.repeat(levels, sizes)
        self.waves = len(emulators)
        self._memos = [self._remember(wave) for wave in emulators]

    def rows_at(self, level: int) -> Ints:
        """Return the rows of the points that passed exactly this many waves."""
        return np.arange(*np.searchsorted(self.level, [level, level + 1]))

    def variances(self, rows: Ints, columns: Ints) -> Floats:
        """Return the weighted variance of some coordinates over some rows."""
        if len(rows) == 0:
            return np.full(len(columns), np.nan)
        shares, variances = self.weights[rows] / self.weights[rows].sum(), []
        for column in columns:
            along = self.points[:, column].take(rows)
            along -= np.einsum("i,i", shares, along)
            variances.append(np.einsum("i,i,i", shares, along, along))
        return np.array(variances)

    def _remember(self, emulators: EmulatorSet) -> tuple[_Memo, _Memo]:
        points = self.points
        shape = len(points), len(emulators.outputs)
        latent = _Memo(shape, lambda rows: emulators.latent(np.ascontiguousarray(points[rows])))
        return latent, _Memo(shape, lambda rows: emulators.unwarp(latent.fill(rows).take(rows)))

    def map(
        self,
        use: Callable[[Prediction], Floats],
        wave: int,
        rows: Ints,
        columns: Ints,
        *,
        in_units: bool = False,
    ) -> Floats:
        """Return ``use`` of one wave's predictions, latent or in units, for ascending indices."""
        memo, size = self._memos[wave][in_units].fill(rows), _BLOCK_NUMBERS // len(columns) + 1
        if len(rows) <= 2 * size:
            return use(memo.take(rows, columns))
        blocks = [rows[start : start + size] for start in range(0, len(rows), size)]
        return np.concatenate([use(memo.take(block, columns)) for block in blocks])


def effective_size(weights: Floats) -> float:
    """Return how many equally weighted points would be worth as much (Kish)."""
    if len(weights) == 0:
        return 0.0
    relative = weights / weights.max()
    return float(relative.sum() ** 2 / (relative @ relative))
