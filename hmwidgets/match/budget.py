"""How deep the joint cut goes: as far as it can for the true matches that it may lose.

Over a uniform sample, the chance of a match is proportional to the density of true matches, so
the share of the summed chance that a cut removes is the share of matches it is expected to lose.
"""

from dataclasses import dataclass

import numpy as np

from hmwidgets.arrays import Floats
from hmwidgets.match.sampler import SURVIVING_SHARE, Population

# The number of waves is not known in advance, so each may spend only part of what is left.
_SHARE_PER_WAVE = 0.08
# A point goes only if its chance is below the kept points' mean chance times this and the budget.
# That protects a small separate solution, and declines cuts that would gain little.
_PRICE = 0.2
# An emulator can misjudge a narrow solution, and alone it has no other output to contradict it.
# So a steep cut, one that keeps less than this share, must meet a lower price.
_STEEP = 0.4
_DISCOUNT_FOR_ONE_OUTPUT = 40
_DEEPEST = 1e-6
_NOT_WORTH_CUTTING = 0.01
_RUNS_FOR_HALF_TRUST = 1500


def affordable(
    scores: Floats,
    weights: Floats,
    budget: float,
    spent: float,
    lost: float = 0.0,
    price: float = _PRICE,
) -> tuple[float, Floats, Floats]:
    """Return the lowest threshold within budget; the sorted scores; and the loss above each.

    ``spent`` is the share of matches lost in earlier waves, and ``lost`` that lost in this one to
    reach the region that ``scores`` sample.
    """
    order = np.argsort(scores)
    ranked, weights = scores[order], weights[order]
    chance = np.exp(ranked[0] - ranked)
    kept = np.cumsum(chance * weights)
    loss = 1 - (1 - lost) * kept / kept[-1]
    cheap = chance < price * budget * kept / np.cumsum(weights)
    removable = cheap[1:] & (loss[:-1] <= _SHARE_PER_WAVE * max(budget - spent, 0))
    last_kept = len(ranked) - 1 - np.argmin(np.append(removable[::-1], False))
    if last_kept == len(ranked) - 1:
        return np.inf, ranked, loss
    # Between a sharp emulator's kept and lost points there is a gap, and both sides lie near it.
    limit = ranked[0] - np.log(price * budget * (kept / np.cumsum(weights))[last_kept])
    return float(max(limit, ranked[last_kept])), ranked, loss


@dataclass
class Budget:
    """Chooses the threshold stage by stage as the sampler descends, and totals the loss.

    The cut keeps at least the share ``least_kept`` of the region, and is ``held_back`` if that
    binds. Chances are raised to the power ``sharpness``.
    ``floor`` is a score that must be kept, such as that of a run known to match.
    ``wanted`` is the threshold that the budget alone would set.
    """

    budget: float
    spent: float
    least_kept: float
    sharpness: float = 1.0
    steep_price: float = _PRICE
    start_log_volume: float = 0.0
    floor: float = -np.inf
    lost: float = 0.0
    wanted: float = np.inf
    held_back: bool = False
    _level: float = np.inf

    @classmethod
    def after(
        cls, runs: int, d: int, outputs: float, error: float, budget: float, spent: float
    ) -> Budget:
        """Plan a cut by so many independent ``outputs``, emulated with this relative ``error``."""
        # Vague emulators err most in the corners where matches tend to lie. And few runs can
        # miss a narrow second solution: a shallow cut sends the next wave's runs back there.
        least_kept = max(min(error, 0.5) ** 2, min(2 * error, 3 * (d + 1) / runs, 0.2))
        # The heavy tails allow for not knowing the error scales, which thousands of runs do know.
        sharpness = 1 + 0.25 / (1 + (_RUNS_FOR_HALF_TRUST / runs) ** 2)
        price = _PRICE / _DISCOUNT_FOR_ONE_OUTPUT ** (1 / max(outputs, 1))
        return cls(budget, spent, least_kept, sharpness, price)

    def __call__(self, population: Population, scores: Floats, level: float) -> float:
        if self._level == np.inf:
            self.start_log_volume = population.log_volume
        weights = np.ones(len(scores))
        sharp = self.sharpness * scores
        wanted, _, loss = affordable(sharp, weights, self.budget, self.spent, self.lost)
        steep = affordable(sharp, weights, self.budget, self.spent, self.lost, self.steep_price)[0]
        shrunk = np.exp(self.start_log_volume - population.log_volume)
        gentle = float(np.quantile(sharp, min(_STEEP * shrunk, 1), method="higher"))
        wanted = max(wanted, min(steep, gentle))
        wanted = float(np.nextafter(wanted / self.sharpness, np.inf))
        least = max(self.least_kept, _DEEPEST) * shrunk
        if least > SURVIVING_SHARE / 2:
            shallowest = float(np.quantile(scores, min(least, 1), method="higher"))
            self.held_back = bool((scores <= wanted).mean() < 0.8 * min(least, 1))
            wanted = max(wanted, shallowest)
        self.wanted = wanted
        final = min(max(wanted, self.floor), self._level)
        if self._level == np.inf and (scores > final).mean() < _NOT_WORTH_CUTTING:
            final = np.inf
        self._level = max(final, level)
        self.lost = float(loss[(scores <= self._level).sum() - 1])
        return final
