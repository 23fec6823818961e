"""The first stage of `krcps`: share the allowed misses out among groups of pixels.

It is a variant of K-RCPS (Teneggi and others, 2023): it scales λ by the spread, and has its own search.
Nothing here carries a guarantee. That comes from the second stage, on other patients.
"""

import numpy as np

from ctuq.uq.stretch import Limits, nonconformity, stretch

_MISS_RATES = np.append(np.geomspace(1, 5e-4, 63), 0)
_PRICES = np.geomspace(1e-6, 1e3, 2000)


class WidthTradeOff:
    """Tabulates mean width and miss rate against each group's λ, for intervals stretched by λ × spread.

    The four arrays hold the same pixels, (n,). The groups split them at quantiles of the spread, `edges`.
    """

    def __init__(
        self,
        lower: np.ndarray,
        upper: np.ndarray,
        truth: np.ndarray,
        spread: np.ndarray,
        groups: int,
        limits: Limits = None,
    ) -> None:
        edges = np.unique(np.quantile(spread, np.arange(1, groups) / groups, method="lower"))
        self.edges = edges[edges < spread.max()]  # so that no group is empty
        labels = self.edges.searchsorted(spread)
        members = (labels == group for group in range(len(self.edges) + 1))
        options = [_options(lower[at], upper[at], truth[at], spread[at], limits) for at in members]
        self._lams, self._widths, self._misses = np.stack(options, axis=1)
        self._pixels = len(truth)

    def narrowest(self, miss_rate: float) -> np.ndarray:
        """Return the λ of each group that give the least mean width within `miss_rate`.

        At a price for a miss, each group minimises width + price × misses by itself. The lowest price that
        keeps to the miss rate solves the Lagrangian relaxation.
        """
        choices = (self._widths + _PRICES[:, None, None] * self._misses).argmin(axis=2)
        groups = np.arange(len(self._lams))
        too_cheap = self._misses[groups, choices].sum(axis=1) > miss_rate * self._pixels
        return self._lams[groups, choices[min(too_cheap.sum(), len(_PRICES) - 1)]]


def _options(
    lower: np.ndarray, upper: np.ndarray, truth: np.ndarray, spread: np.ndarray, limits: Limits
) -> np.ndarray:
    """Return three rows for one group: the candidate λ, their total widths and their numbers of misses."""
    all_shrunk = ((lower - upper) / (2 * spread)).min()
    scores = np.sort(np.maximum(nonconformity(lower, upper, truth, limits) / spread, all_shrunk))
    lams = np.quantile(scores, 1 - _MISS_RATES, method="higher")
    ends = (stretch(lower, upper, lam * spread, limits) for lam in lams)
    widths = [(high - low).sum() for low, high in ends]
    return np.stack([lams, widths, len(scores) - scores.searchsorted(lams, "right")])
