"""The compiled loops: sum along curves, and the adjoint, which spreads each sum back along its curve.

A vector holds one pixel of several slices, one to a lane. So the slices share all work on the geometry, and
no lane reads another. A strip of rows is copied into that layout, and every curve crosses it while it is in
the processor's cache.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ctuq.native.compiler import Array, Code, Value
from ctuq.physics.kernel.curves import MARGIN, ROWS, Curves, Strip


class _Work:
    """The arguments of both loops.

    Args:
        slices: Their number. Further lanes repeat the last slice.
        arrays: (slices, height, width), whose sides are multiples of ROWS.
        sums: (slices, length).
        cells: Zeros, to hold a strip as (ROWS, its columns + 2 × MARGIN + 1, lanes).
        running: Zeros, to hold the sums as (count, lanes).
        count: The number of curves. They have the remaining arguments.
    """

    def __init__(
        self,
        code: Code,
        kind: type[Curves],
        lanes: int,
        slices: Value,
        arrays: Array,
        height: Value,
        width: Value,
        sums: Array,
        length: Value,
        cells: Array,
        running: Array,
        count: Value,
        transposed: Value,
        targets: Array,
        scales: Array,
        *tables: Array,
    ) -> None:
        self._code, self._kind, self._lanes, self._tables = code, kind, lanes, tables
        self._arrays, self._height, self._width, self._transposed = arrays, height, width, transposed > 0
        self._sums, self._length, self._targets, self._scales = sums, length, targets, scales
        self._cells, self._running, self._count = cells + MARGIN * lanes, running, count
        self._last_slice, self._columns = slices - 1, self._transposed.where(height, width)
        # An odd number of cells, so that the rows do not compete for the same part of the cache.
        self._pitch = self._columns + 2 * MARGIN + 1

    @contextmanager
    def each_curve(self) -> Iterator[tuple[Array, list[Array], Value]]:
        """Yield its running sum, its place in each lane's sums, and its scale."""
        with self._code.loop(0, self._count) as curve:
            target = self._sums + self._targets[curve].to("int64")
            places = [target + self._length * self._last_slice.minimum(lane) for lane in range(self._lanes)]
            yield self._running + curve * self._lanes, places, self._scales[curve]

    @contextmanager
    def each_crossing(self, top: Value) -> Iterator[tuple[Array, list[tuple[Array, Value]]]]:
        """Yield a curve's running sum, and the cells of the strip that it meets, with their weights."""
        strip = Strip(top, self._columns, self._pitch, self._arrays.dtype)
        with (
            self._code.loop(0, self._count) as curve,
            self._kind.crossings(self._code, self._tables, curve, strip) as (cells, weights, rights),
        ):
            met = []
            for row, cell in enumerate(cells):
                left, right = self._cells + cell * self._lanes, rights[row].spread(self._lanes)
                met += [(left, weights[row] - right), (left + self._lanes, right)]
            yield self._running + curve * self._lanes, met

    @contextmanager
    def each_run(self, top: Value) -> Iterator[tuple[list[Array], list[Array]]]:
        """Yield ROWS neighbouring values of the strip: where they start in some slices, and their cells."""
        code, swapped, lanes, some = self._code, self._transposed, self._lanes, min(self._lanes, ROWS)
        down, across = swapped.where(1, self._pitch), swapped.where(self._pitch, 1)
        with (
            code.loop(0, lanes, some) as lane,
            code.loop(0, self._columns, ROWS) as left,
            code.loop(0, ROWS) as run,
        ):
            row, column = swapped.where(left, top) + run, swapped.where(top, left)
            slices = [self._last_slice.minimum(lane + k) for k in range(some)]
            starts = [self._arrays + (self._height * k + row) * self._width + column for k in slices]
            cell = self._cells + (left + down * run) * lanes + lane
            yield starts, [cell + across * (k * lanes) for k in range(ROWS)]


def gather(code: Code, kind: type[Curves], lanes: int, rows: Value, *arguments: Any) -> None:
    """Store the curves' sums."""
    work = _Work(code, kind, lanes, *arguments)
    with code.loop(0, rows, ROWS) as top:
        with work.each_run(top) as (starts, cells):
            for cell, value in zip(cells, _transpose([one.vector(0, ROWS) for one in starts]), strict=True):
                cell[0] = value
        with work.each_crossing(top) as (running, met):
            # Two chains, since each addition waits for the one before.
            chains = [cell.vector(0, lanes) * weight for cell, weight in met[:2]]
            for k, (cell, weight) in enumerate(met[2:]):
                chains[k % 2] = weight.times_plus(cell.vector(0, lanes), chains[k % 2])
            running[0] = running.vector(0, lanes) + (chains[0] + chains[1])
    with work.each_curve() as (running, places, scale):
        for lane, place in enumerate(places):
            place[0] = running[lane] * scale


def scatter(
    code: Code, kind: type[Curves], lanes: int, start: Value, stop: Value, add: Value, *arguments: Any
) -> None:
    """Store the adjoint of `gather` in the rows from `start` to `stop`, or `add` it to them."""
    work = _Work(code, kind, lanes, *arguments)
    with work.each_curve() as (running, places, scale):
        for lane, place in enumerate(places):
            running[lane] = place[0] * scale
    with code.loop(start, stop, ROWS) as top:
        with work.each_crossing(top) as (running, met):
            value = running.vector(0, lanes)
            for cell, weight in met:
                cell[0] = weight.times_plus(value, cell.vector(0, lanes))
        with work.each_run(top) as (starts, cells):
            runs = list(zip(starts, _transpose([cell.vector(0, len(starts)) for cell in cells]), strict=True))
            for cell in cells:
                cell[0] = code.constant([0] * len(starts), cell.dtype)
            with code.when(add > 0):
                # All are read before any is written, since lanes may share a slice.
                for place, total in [(place, place.vector(0, ROWS) + run) for place, run in runs]:
                    place[0] = total
            with code.when(add < 1):
                for place, run in runs:
                    place[0] = run


def _transpose(rows: list[Value]) -> list[Value]:
    """Transpose one row, one column, or a square, in which ever larger blocks are swapped."""
    count, lanes = len(rows), rows[0].lanes
    if count == 1:
        return [rows[0].shuffle(rows[0], [lane]) for lane in range(lanes)]
    for bit in (2**power for power in range(count.bit_length() - 1)):
        if lanes == 1:
            rows = [
                one.shuffle(other, range(2 * bit)) for one, other in zip(rows[::2], rows[1::2], strict=True)
            ]
        else:
            low = [count + lane - bit if lane & bit else lane for lane in range(count)]
            high = [lane + bit for lane in low]
            rows = [rows[k & ~bit].shuffle(rows[k | bit], high if k & bit else low) for k in range(count)]
    return rows
