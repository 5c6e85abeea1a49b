"""The two products of the count matrix with interpolated functions, which are the likelihood's only passes over it.

Most counts fit in a byte, and processors multiply bytes several times faster than doubles. So the other factor is
written as Chebyshev coefficients in base 256, and the digits are multiplied in exact integer arithmetic. The
coefficients fall geometrically, so the late ones need only a digit. Genes with larger counts stay in double precision.
"""

from dataclasses import dataclass, field
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from scipy import sparse

from pyvalid.models import interpolation
from pyvalid.models.backend.layout import DIGITS, Layout

# The largest magnitude that four digits from -128 to 127 hold, with either sign.
_FULL_SCALE = 127 * 256 ** (DIGITS - 1)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Gridded:
    """The counts of the cells whose likelihood is interpolated."""

    digits: tuple[int, ...] = field(metadata={"static": True})
    """As in the Layout. With none, ``doubles`` holds every gene."""
    small: Array
    """(cell, gene) bytes, with zeros for the genes in ``doubles``."""
    small_by_gene: Array
    """Their transpose."""
    doubles: Array
    """(cell, gene) counts of the genes in ``which``."""
    which: Array

    @classmethod
    def of(cls, matrix: sparse.csr_array, layout: Layout) -> Self:
        """Arrange (gene, cell) counts."""
        which, cells = layout.double_genes, slice(layout.direct, None)
        if not layout.digits:
            return cls((), np.zeros(0), np.zeros(0), layout.dense(matrix, layout.genes, float)[cells], np.zeros(0))
        small = layout.dense(matrix, layout.genes, np.int8)[cells]
        small[:, which] = 0
        doubles = layout.dense(matrix[which], layout.double_slots, float)[cells]
        which = np.pad(which, (0, layout.double_slots - len(which)))
        return cls(layout.digits, small, np.ascontiguousarray(small.T), doubles, which)

    def __len__(self) -> int:
        return len(self.doubles)

    def over_cells(self, shares: Array, totals: Array) -> Array:
        """(node, gene): each gene's counts, shared out among the nodes by (node, cell) ``shares``.

        ``totals`` are the genes' counts in these cells.
        """
        exact = shares @ self.doubles
        if not self.digits:
            return exact
        size = len(shares)
        moments = self._times_bytes(interpolation.polynomials(size)[1:] @ shares, self.small)
        rest = totals.at[self.which].add(-self.doubles.sum(axis=0))
        weights = interpolation.to_coefficients(size).T @ jnp.concatenate([rest[None, :], moments])
        return weights.at[:, self.which].add(exact)

    def over_genes(self, values: Array) -> Array:
        """(coefficient, cell): the Chebyshev series of the sum over genes of a cell's counts times (node, gene) values.

        The constant term is left out.
        """
        transform = interpolation.to_coefficients(len(values))[1:]
        if not self.digits:
            return transform @ self._times_doubles(values)
        coefficients = transform @ values
        return self._times_doubles(coefficients[:, self.which]) + self._times_bytes(coefficients, self.small_by_gene)

    def _times_doubles(self, rows: Array) -> Array:
        """``rows @ doubles.T``. The barriers stop XLA from transposing the counts, which is slower."""
        return lax.optimization_barrier(self.doubles @ lax.optimization_barrier(rows.T)).T

    def _times_bytes(self, rows: Array, counts: Array) -> Array:
        """``rows @ counts``, from the first digit of ``digits[0]`` rows, the second of ``digits[1]``, and so on."""
        row = np.concatenate([np.arange(count) for count in self.digits])
        shift = np.repeat(8 * (DIGITS - 1 - np.arange(len(self.digits), dtype=np.uint32)), self.digits)
        unit = jnp.maximum(jnp.abs(rows).max(axis=1, keepdims=True), 1e-200) / _FULL_SCALE
        # With 128 added in every place, each byte less 128 is a signed digit. To drop the later ones is then to round.
        raised = (rows * (1 / unit) + 128 * (256**DIGITS - 1) // 255).astype(jnp.uint32)
        digits = ((raised[row] >> shift[:, None] & 255).astype(jnp.int32) - 128).astype(jnp.int8)
        place_values = unit * ((row == np.arange(len(rows))[:, None]) * 2.0**shift)
        return place_values @ jnp.matmul(digits, counts, preferred_element_type=jnp.int32).astype(float)
