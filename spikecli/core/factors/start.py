"""Where AMP starts: shrunk PCA, which is its fixed point under Gaussian priors.

The formulas for a spike in white noise are those of Benaych-Georges and Nadakuditi (2012).
"""

from typing import NamedTuple

import numpy as np

from spikecli.core.rmt.bulk import BulkLaw
from spikecli.core.types import Floats

_JUST_OUTSIDE = 1.001
"""A value inside the bulk is read as one just past its edge, so that its component is not zero."""
_NOISE_FREE = 1e-10
"""The least noise variance, as a share of the entries' mean square. Less is rounding."""
_COLOURED = 1.05
"""A residual whose top singular value passes the white edge by this factor is not white."""
_GRID = 1 + np.geomspace(1e-3, 1e6, 800)
"""Multiples of the bulk's edge among which an outlier of given overlap is looked up."""
_TINY = 1e-150


class Svd(NamedTuple):
    """All singular values of a matrix, largest first, and its leading vectors in columns."""

    left: Floats
    values: Floats
    right: Floats

    @staticmethod
    def of(matrix: Floats, rank: int) -> "Svd":
        if len(matrix) < matrix.shape[1]:
            return Svd.of(matrix.T, rank).transposed()
        squares, vectors = np.linalg.eigh(matrix.T @ matrix)
        right = vectors[:, ::-1]
        # QR gives a unit vector even where the singular value is zero.
        left, triangle = np.linalg.qr(matrix @ right[:, :rank])
        left *= np.where(np.diag(triangle) < 0, -1, 1)
        return Svd(left, np.sqrt(np.maximum(squares[::-1], 0)), right)

    def transposed(self) -> "Svd":
        return Svd(self.right, self.values, self.left)


class Components(NamedTuple):
    """The leading components, as they would stand in white noise of unit variance.

    `values` are their singular values there, and `units` take each back to the matrix's scale.
    """

    left: Floats
    right: Floats
    values: Floats
    units: Floats

    def take(self, part: slice) -> "Components":
        return Components(*(each[..., part] for each in self))

    def transposed(self) -> "Components":
        return self._replace(left=self.right, right=self.left)

    @property
    def outliers(self) -> int:
        """How many lie outside the bulk."""
        return int(np.sum(self.values > _edge(len(self.left), len(self.right))))

    @property
    def energies(self) -> Floats:
        """The squared singular values of the signal."""
        return _energies(self.values, len(self.left), len(self.right))

    @property
    def left_ratios(self) -> Floats:
        """Each left vector's ratio of signal to noise, cos²/sin²."""
        energies, rows, columns = self.energies, len(self.left), len(self.right)
        return (energies**2 - rows * columns) / (rows * (energies + columns))

    @property
    def left_overlaps(self) -> Floats:
        """The expected cos² of each left vector with the signal's."""
        return self.left_ratios / (1 + self.left_ratios)

    @property
    def shrunk(self) -> Floats:
        """The singular values that give the least squared error."""
        return np.sqrt(self.energies * self.left_overlaps * self.transposed().left_overlaps)

    @property
    def left_message(self) -> Floats:
        """The left vectors, scaled to be the signal times `right`, plus unit noise."""
        return self.left * np.sqrt(len(self.left) * (1 + self.left_ratios))


class Start(NamedTuple):
    """The components, and the noise around them.

    `noise` is its sd. It is `coloured` if its top value passes the edge of a white bulk, and its
    `colour` is then the variance of its squared values, over their squared mean, less white's.
    """

    components: Components
    noise: float
    noise_free: bool = False
    high_rank: bool = False
    coloured: bool = False
    colour: float = 0.0

    @staticmethod
    def of(svd: Svd, rank: int) -> "Start":
        left, right = svd.left[:, :rank], svd.right[:, :rank]
        rows, columns = len(left), len(right)
        top, rest = svd.values[:rank], svd.values[rank:]
        floor = max(_NOISE_FREE * np.sum(svd.values**2) / (rows * columns), _TINY)
        variance = np.sum(rest**2) / max((rows - rank) * (columns - rank), 1)
        # Centring alone empties one singular value, so it takes two to show a lack of noise.
        noise_free = bool(variance <= floor and len(rest) > 1)
        high_rank = 2 * rank > min(rows, columns)
        if noise_free or high_rank:
            # The few smallest values say little of the noise, so the caller's unit stands.
            noise = float(np.sqrt(floor)) if noise_free else 1.0
            components = Components(left, right, top / noise, np.full(rank, noise))
            return Start(components, noise, noise_free, high_rank)

        # A weak spike takes more than its share of the noise out of the residual.
        variance = max(variance, floor)
        variance *= 1 + np.sum(1 / _energies(top / np.sqrt(variance), rows, columns))
        noise, shape = float(np.sqrt(variance)), (rows - rank, columns - rank)
        coloured = bool(rest[0] > _COLOURED * noise * _edge(rows, columns))
        values, units, colour = top / noise, np.full(rank, noise), 0.0
        if coloured:
            values = _equivalent_outliers(top / noise, rest / noise, shape)
            units = top / values
            colour = np.mean(rest**4) / np.mean(rest**2) ** 2 - 1 - min(shape) / max(shape)
        components = Components(left, right, values, units)
        return Start(components, noise, coloured=coloured, colour=float(colour))


def with_white_bulk(matrix: Floats, svd: Svd, components: Components) -> Floats:
    """The matrix with the values of `components`, and those of white noise in place of all others.

    AMP's Onsager term holds for a white bulk alone. It needs all vectors of the shorter side.
    """
    (rows, columns), rank = matrix.shape, len(components.values)
    if rows < columns:
        return with_white_bulk(matrix.T, svd.transposed(), components.transposed()).T
    if svd.right.shape[1] < columns:
        svd = Svd.of(matrix, rank)
    wanted = np.append(components.values, _white_bulk((rows - rank, columns - rank)))
    is_empty = svd.values**2 <= _NOISE_FREE * np.mean(svd.values**2)
    ratios = wanted / np.where(is_empty, np.inf, svd.values)
    return matrix @ (svd.right * ratios @ svd.right.T)


def _edge(rows: int, columns: int) -> float:
    return float(np.sqrt(rows) + np.sqrt(columns))


def _energies(values: Floats, rows: int, columns: int) -> Floats:
    threshold = np.sqrt(rows * columns)
    half = np.maximum((values**2 - rows - columns) / 2, _JUST_OUTSIDE * threshold)
    return half + np.sqrt(half**2 - threshold**2)


def _white_bulk(shape: tuple[int, int]) -> Floats:
    """The typical singular values of white noise, largest first."""
    shorter, longer = sorted(shape)
    if shorter == 0:
        return np.empty(0)
    shares = 1 - (np.arange(shorter) + 0.5) / shorter
    return BulkLaw(shorter / longer).quantile(shares) * np.sqrt(longer)


def _equivalent_outliers(outliers: Floats, bulk: Floats, shape: tuple[int, int]) -> Floats:
    """The values whose vectors would be as accurate over a white bulk as these over theirs."""
    white = _white_bulk(shape)
    grid = white[0] * _GRID
    outliers = np.maximum(outliers, bulk[0] * _GRID[0])
    known = _overlap_odds(grid, white, shape)
    return np.interp(_overlap_odds(outliers, bulk, shape), known, grid)


def _overlap_odds(outliers: Floats, bulk: Floats, shape: tuple[int, int]) -> Floats:
    """−log(1 − cos²·cos²) of both vectors, from any bulk: OptShrink (Nadakuditi, 2014)."""
    ratios = (bulk / outliers[:, None]) ** 2
    first = np.sum(ratios / (1 - ratios), axis=1)
    second = np.sum(ratios * (3 - ratios) / (1 - ratios) ** 2, axis=1)
    (left, left_slope), (right, right_slope) = (
        (1 + first / size, 1 + second / size) for size in shape
    )
    overlap = 4 * (left * right) ** 3 / (left_slope * right + right_slope * left) ** 2
    return -np.log(np.maximum(1 - overlap, 10 * np.finfo(float).eps))
