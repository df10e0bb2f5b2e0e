"""Linear maps along single dimensions, in which each result is a sum of a few elements."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from tpusim._torch.graph import Value
from tpusim._torch.indexing import take


def sum_of_taps(gathered: Value, dim: int, is_real: Value | None, weights: Value | None) -> Value:
    """Sums over `dim`, in f32. tpuc does this in the gather's own kernel.

    A tap that is not real is replaced by zero, since a zero weight would let a NaN through.
    `is_real` and `weights` have the rank of what was gathered.
    """
    terms = gathered if is_real is None else gathered.where(is_real, 0)
    terms = terms.to(torch.promote_types(terms.dtype, torch.float32))
    return (terms if weights is None else terms * weights).reduce("add", [dim], keep=False)


@dataclass(frozen=True)
class Taps:
    """Result `i` is the sum over `t` of `weights[i, t] * x[indices[i, t]]`.

    `x` has `length` elements. A negative index stands for no tap, and no weights for ones.
    """

    length: int
    indices: NDArray[np.int64]
    weights: NDArray[np.floating] | None = None

    @property
    def count(self) -> int:
        return len(self.indices)

    @staticmethod
    def of_entries(
        length: int, count: int, results: NDArray[np.int64], sources: NDArray[np.int64],
        weights: NDArray[np.floating] | None,
    ) -> Taps:  # fmt: skip
        """From the entries of a sparse matrix. Those at one place are added up."""
        places, merged = np.unique(results * length + sources, return_inverse=True)
        results, sources = np.divmod(places, length)
        taps = np.arange(len(places)) - np.searchsorted(results, results)
        indices = np.full((count, taps.max() + 1), -1)
        indices[results, taps] = sources
        if weights is None:
            return Taps(length, indices)
        sums = np.zeros(indices.shape, weights.dtype)
        sums[results, taps] = np.bincount(merged, weights)
        return Taps(length, indices, sums)

    def entries(self) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.floating] | None]:
        real = np.nonzero(self.indices >= 0)
        return real[0], self.indices[real], None if self.weights is None else self.weights[real]

    def transposed(self) -> Taps:
        """The map that takes the results' gradient to that of `x`."""
        results, sources, weights = self.entries()
        return Taps.of_entries(self.count, self.length, sources, results, weights)

    def repeats(self) -> int | None:
        """How often it repeats each element, if that is all that it does."""
        times = max(self.count // self.length, 1)
        repeated = np.arange(self.length).repeat(times)[:, None]
        return times if self.weights is None and np.array_equal(self.indices, repeated) else None

    def applied(self, x: Value, dim: int) -> Value:
        indices, is_real = x.graph.constant(self.indices.astype(np.int32)), self.indices >= 0
        shape = (*[1] * dim, *indices.shape, *[1] * (x.rank - dim - 1))
        if self.indices.shape[1] == 1 and self.weights is None and is_real.all():
            return take(x, {dim: indices.reshape([self.count])}, dim)
        return sum_of_taps(
            take(x, {dim: indices}, dim),
            dim + 1,
            None if is_real.all() else indices.compare("GE", 0).reshape(shape),
            None
            if self.weights is None
            else x.graph.constant(self.weights.astype(np.float32).reshape(shape)),
        )


def repeated(x: Value, times: Mapping[int, int]) -> Value:
    """Repeats each element along some dimensions. That is a view, which its readers can fuse."""
    pairs = [(extent, times.get(dim, 1)) for dim, extent in enumerate(x.shape)]
    spread = x.broadcast([n for pair in pairs for n in pair], range(0, 2 * x.rank, 2))
    return spread.reshape([extent * count for extent, count in pairs])


def resampled(x: Value, maps: Mapping[int, Taps]) -> Value:
    """Applies a map along each of some dimensions.

    Maps that shrink the tensor go first. The one along the last dimension has to transpose what it
    reads and writes, so it goes where the tensor is smallest.
    """
    times = {dim: count for dim, taps in maps.items() if (count := taps.repeats())}
    if len(times) == len(maps):
        return repeated(x, times)
    shrinking = [dim for dim in sorted(maps) if maps[dim].count < maps[dim].length]
    growing = [dim for dim in sorted(maps, reverse=True) if dim not in shrinking]
    for dim in shrinking + growing:
        x = x if times.get(dim) == 1 else maps[dim].applied(x, dim)
    return x
