"""What a set of experiments costs, in money or in anything else (6.6)."""

from dataclasses import dataclass

import numpy as np

from hmwidgets.arrays import Floats
from hmwidgets.experiments.setting import Trial

MONEY = "cost"


@dataclass(frozen=True, eq=False)
class Costs:
    """One kind of cost: the mean and sd of one repeat of each candidate, and its set-up costs.

    ``setups`` has shape (set-ups, candidates). A set pays for each set-up once, at the highest
    price that any of its members asks.
    """

    each: Floats
    sd: Floats
    setups: Floats

    def total(self, trial: Trial, repeats: Floats, scores: Floats | None = None) -> Floats:
        """Return each design's cost: a column of means, or one per column of normal ``scores``.

        Uncertain costs are lognormal, as utility per cost has no mean under a normal law.
        """
        (members, counts), additions = trial.members, np.array(trial.additions, np.intp)
        which = np.concatenate([members, additions])
        price = (self.each * repeats)[which, None]
        if scores is not None:
            spread = np.log1p((self.sd / np.where(self.each > 0, self.each, 1))[which, None] ** 2)
            price = price * np.exp(np.sqrt(spread) * scores[which] - spread / 2)
        paid = self.setups[:, members].max(axis=1, initial=0.0, keepdims=True)
        setups = np.maximum(paid, self.setups[:, additions]).sum(axis=0)
        return (
            counts @ price[: len(members)] + trial.times * price[len(members) :] + setups[:, None]
        )
