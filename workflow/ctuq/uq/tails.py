"""Exact order statistics of each pixel, from a stream of samples of which only the two tails are kept."""

import numpy as np

_PIXELS_PER_TILE = 512
_LEAST_PENDING = 64
# Rows whose length is a power of two share cache sets, which makes transposing them several times slower.
_ROW_PADDING = 16


class RunningTails:
    """Tracks each pixel's `rank`-th smallest and `rank`-th largest of at least 2 × rank float32 samples."""

    def __init__(self, pixels: int, rank: int) -> None:
        self._rank = rank
        capacity = max(_LEAST_PENDING, 2 * rank)
        self._pending = np.empty((capacity, pixels + _ROW_PADDING), np.float32)[:, :pixels]
        self._waiting = 0
        self._tails = np.empty((pixels, 2 * rank), np.float32)
        self._kept = 0

    def add(self, samples: np.ndarray) -> None:
        """Take in `samples` of shape (k, pixels)."""
        while len(samples):
            taken = min(len(samples), len(self._pending) - self._waiting)
            self._pending[self._waiting : self._waiting + taken] = samples[:taken]
            self._waiting += taken
            samples = samples[taken:]
            if self._waiting == len(self._pending):
                self._merge()

    def ends(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the two order statistics, each of shape (pixels,)."""
        if self._waiting:
            self._merge()
        return self._tails[:, self._rank - 1].copy(), self._tails[:, self._rank].copy()

    def _merge(self) -> None:
        # numpy sorts short contiguous rows with vector instructions, faster than it can partition them.
        rank, kept = self._rank, self._kept
        for start in range(0, len(self._tails), _PIXELS_PER_TILE):
            tile = slice(start, start + _PIXELS_PER_TILE)
            tails = self._tails[tile]
            rows = np.empty((len(tails), kept + self._waiting), np.float32)
            rows[:, :kept] = tails[:, :kept]
            rows[:, kept:] = self._pending[: self._waiting, tile].T
            rows.sort(axis=1)
            tails[:, :rank] = rows[:, :rank]
            tails[:, rank:] = rows[:, -rank:]
        self._waiting, self._kept = 0, 2 * rank
