"""How emulators' errors are correlated, and so how much of their variance a design resolves."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from hmwidgets.arrays import Floats, Ints
from hmwidgets.emulate import triangular
from hmwidgets.emulate.derived import is_stochastic
from hmwidgets.emulate.emulator_set import EmulatorSet
from hmwidgets.threads import thread_map

Covariance = Callable[[Floats, Floats], Floats]
_PROBES = 24


def cholesky(correlation: Floats) -> Floats:
    """Return the lower factor, after adding as little to the diagonal as rounding makes necessary.

    What is added acts as noise in the runs, so it errs towards expecting less of them.
    """
    for noise in 10.0 ** np.arange(-10, 2):
        try:
            return np.linalg.cholesky(correlation + noise * np.eye(len(correlation)))
        except np.linalg.LinAlgError:
            continue
    raise RuntimeError("An emulator's covariance is not positive definite.")


@dataclass(frozen=True)
class Correlations:
    """The ``group`` of each output, and the covariance function of each group's first output.

    Outputs in a group have the same correlations, as those of a shared network or of a separable
    emulator do, and cost as one. Methods take the ``variance`` of every output at the points.
    """

    functions: Sequence[Covariance]
    group: Ints
    stochastic: bool = False

    @classmethod
    def of(cls, emulators: EmulatorSet, typical: Floats) -> Correlations:
        """Group the outputs whose correlations agree among some ``typical`` points."""
        probes, functions, seen, group = typical[:_PROBES], [], list[Floats](), []
        for j, sd in enumerate(np.sqrt(emulators.latent(probes).variance.T)):
            own = emulators.covariance(probes, probes, j) / np.outer(sd, sd)
            alike = [g for g, other in enumerate(seen) if np.allclose(own, other, 1e-5, 0)]
            group.append(alike[0] if alike else len(seen))
            if not alike:
                seen.append(own)
                functions.append(partial(emulators.covariance, index=j))
        return cls(functions, np.array(group), is_stochastic(emulators))

    def of_first(self, g: int, x: Floats, variance: Floats, count: int) -> Floats:
        """Return group g's correlations between the first ``count`` points and all of them."""
        per_sd = variance[:, np.argmax(self.group == g)] ** -0.5
        result = self.functions[g](x[:count], x) * per_sd
        result *= per_sd[:count, None]
        return result

    def left(self, x: Floats, variance: Floats, runs: int, sizes: Sequence[int]) -> Floats:
        """Return the share of variance that the first ``runs`` of ``x`` leave at the rest.

        The shape is (sizes, points, outputs), for the first so many of the runs.
        """
        if runs == 0:
            return np.ones((len(sizes), *variance.shape))
        if self.stochastic:
            # Replicates have scatter of their own, which emulators give only to distinct points.
            x = x + 1e-13 * np.arange(runs, runs - len(x), -1).clip(0)[:, None]

        def one(g: int) -> Floats:
            among, across = np.split(self.of_first(g, x, variance, runs), [runs], axis=1)
            white = triangular.multiply(np.linalg.inv(cholesky(among)), across)
            return np.array([1 - np.einsum("ij,ij->j", white[:n], white[:n]) for n in sizes])

        shares = thread_map(one, range(len(self.functions)))
        return np.stack(shares, axis=-1)[..., self.group].clip(0, 1)
