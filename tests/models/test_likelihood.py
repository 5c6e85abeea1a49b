from functools import partial

import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse, special

from pyvalid.models import interpolation, negative_binomial
from pyvalid.models.backend.blocks import Room, view, widened, write
from pyvalid.models.backend.layout import Layout
from pyvalid.models.backend.logarithms import log1p
from pyvalid.models.basics.trend import design_matrix, trend
from pyvalid.models.likelihood import arrange
from pyvalid.models.tiled_likelihood import Space, TiledLikelihood


@partial(jax.jit, static_argnums=0)
def _in_blocks(room, tables, now, moved):
    """What is past the data in the space must never matter, so it starts as NaN."""
    space = Space(*(jax.new_ref(jnp.full(each.shape, np.nan).astype(each.dtype)) for each in Space.shapes(room)))
    mu, delta, kappa = (partial(view, values) for values in now)

    def each(blocks, size, values):
        found = jax.new_ref(jnp.zeros(size))
        blocks.each(lambda block: write(found, values(block), block))
        return found[...]

    of_genes = tables.of_genes(space, kappa)
    genes = [each(tables.axes.genes, room.genes, lambda at, p=p: of_genes(at, *view(p[:2], at))) for p in (now, moved)]
    of_cells = tables.of_cells(space, mu, delta, kappa)
    points = now[2], moved[2], now[2] + 50
    return genes, [each(tables.axes.cells, room.cells, of_cells(partial(view, point))) for point in points]


def in_blocks(matrix, layout, room, now, moved):
    """The genes' likelihoods at two points (log mu, log delta, log kappa), and the cells' at those and far away."""
    layout = room.padded(layout)
    points = (
        [*(widened(layout.by_gene(each), room.genes) for each in genes), widened(layout.by_cell(kappa), room.cells)]
        for *genes, kappa in (now, moved)
    )
    genes, cells = _in_blocks(room, TiledLikelihood.of(matrix, layout, room), *points)
    return layout.of_genes(np.array(genes), matrix.shape[0]), np.array(cells)[:, layout.slot]


def exact(count, log_mean, log_delta):
    with mpmath.workdps(80):
        mean, size = mpmath.exp(log_mean), mpmath.exp(-log_delta)
        choose = mpmath.loggamma(count + size) - mpmath.loggamma(size) - mpmath.loggamma(count + 1)
        return float(choose + count * mpmath.log(mean / (mean + size)) - size * mpmath.log1p(mean / size))


@pytest.mark.parametrize("largest", [3, 250, 40_000, 10**7])
def test_likelihoods_match_high_precision_from_the_poisson_limit_to_huge_counts(largest):
    log_delta = np.array([-100.0, -60, -40, -25, -16, -8, -3, 0, 4, 12])
    row = np.array([0, 1, largest // 2, largest - 1, largest])
    log_kappa, log_mu = np.log([0.2, 0.5, 1, 1.5, 2]), np.full(len(log_delta), np.log(largest / 2))
    matrix = sparse.csr_array(np.tile(row, (len(log_delta), 1)))
    expected = [sum(exact(int(x), log_mu[0] + k, d) for x, k in zip(row, log_kappa, strict=True)) for d in log_delta]

    layout = Layout.choose(matrix, log_kappa, np.ones(5))
    evaluate = jax.jit(lambda tables, kappa, *genes: tables.of_genes(kappa)(*genes))
    fast = evaluate(
        arrange(matrix, layout), layout.by_cell(log_kappa), layout.by_gene(log_mu), layout.by_gene(log_delta)
    )
    fast = fast[: len(log_delta)] + row @ log_kappa - special.gammaln(row + 1).sum()
    np.testing.assert_allclose(fast, expected, rtol=0, atol=interpolation.TOLERANCE)
    point = log_mu, log_delta, log_kappa
    tiled = in_blocks(matrix, layout.quickened(matrix), Room.of(layout, 1), point, point)[0][0]
    tiled += row @ log_kappa - special.gammaln(row + 1).sum()
    np.testing.assert_allclose(tiled, expected, rtol=0, atol=interpolation.TOLERANCE)
    plain = negative_binomial.log_mass(row, np.exp(log_mu[:, None] + log_kappa), np.exp(log_delta)[:, None])
    np.testing.assert_allclose(plain.sum(axis=1), expected, rtol=1e-9, atol=1e-6)


@pytest.mark.parametrize(
    ("depth", "in_bytes", "tolerance", "tight"),
    [
        (1, False, 1e-4, False),
        (3000, False, 1e-4, False),
        (0.2, True, 5e-4, False),
        (1, True, 5e-4, False),
        (3, True, 5e-4, False),
        (1, False, 1e-4, True),
        (3, True, 5e-4, True),
    ],
)
def test_interpolated_steps_match_direct_evaluation(depth, in_bytes, tolerance, tight, monkeypatch):
    monkeypatch.setattr("pyvalid.models.backend.layout._LARGE_MATRIX", 0 if in_bytes else np.inf)
    rng = np.random.default_rng(0)
    log_mu, log_delta, log_kappa = rng.normal(np.log(depth), 1.5, 300), rng.normal(-1, 2, 300), rng.normal(0, 0.7, 400)
    counts = negative_binomial.draw(np.exp(log_mu[:, None] + log_kappa), np.exp(log_delta)[:, None], rng)
    matrix, sd = sparse.csr_array(counts), np.where(np.arange(400) % 40 == 0, 1.0, 0.05)
    layout = Layout.choose(matrix, log_kappa, sd).quickened(matrix)
    assert (bool(layout.digits), layout.large_genes > 0) == (in_bytes, in_bytes)
    assert 0 < layout.direct < layout.cells

    def direct(mu, delta, kappa):
        return negative_binomial.log_mass(counts, np.exp(mu[:, None] + kappa), np.exp(delta)[:, None])

    now = log_mu, log_delta, log_kappa
    moved = log_mu + rng.normal(0, 0.1, 300), log_delta + rng.normal(0, 0.3, 300), rng.normal(log_kappa, 2 * sd)

    genes, cells = in_blocks(matrix, layout, (Room.fitting if tight else Room.of)(layout, 1), now, moved)
    rise = (direct(*moved[:2], now[2]) - direct(*now)).sum(axis=1)
    np.testing.assert_allclose(genes[1] - genes[0], rise, atol=tolerance)
    np.testing.assert_allclose(cells[1] - cells[0], (direct(*now[:2], moved[2]) - direct(*now)).sum(0), atol=tolerance)
    assert np.array_equal(np.isinf(cells[2]), sd < 1)  # off the grid there is no answer, rather than a wrong one

    @jax.jit
    def differentiable(tables, log_kappa, *points):
        return [tables.of_genes(log_kappa)(*point)[:300] for point in points]

    layout = Layout.choose(matrix, log_kappa, sd)
    points = ([layout.by_gene(each) for each in point[:2]] for point in (now, moved))
    before, after = differentiable(arrange(matrix, layout), layout.by_cell(log_kappa), *points)
    np.testing.assert_allclose(after - before, rise, atol=1e-4)


def test_a_grid_no_longer_suits_cells_that_turn_out_wider():
    matrix, log_kappa, sd = sparse.csr_array(np.full((200, 200), 20)), np.linspace(-0.2, 0.2, 200), np.full(200, 0.02)
    layout = Layout.choose(matrix, log_kappa, sd)
    assert layout.suits(matrix, log_kappa + 3, sd)
    assert not layout.suits(matrix, 8 * log_kappa, sd)
    assert not layout.suits(matrix, log_kappa, 3 * sd)


def test_bytes_are_only_for_large_data_whose_counts_and_sums_fit():
    def quickened(counts):
        matrix, cells = sparse.csr_array(counts), counts.shape[1]
        return Layout.choose(matrix, np.zeros(cells), np.full(cells, 0.05)).quickened(matrix)

    counts = np.full((800, 800), 127)
    counts[5, 7] = 128
    assert (quickened(counts).large_genes, quickened(counts).gene_slot[5]) == (1, 0)
    assert not quickened(counts + 1).digits
    assert not quickened(counts[:200, :200]).digits
    long = np.zeros((8, 140_000), np.int8)
    long[2] = 127
    layout = quickened(long.astype(int))
    assert (layout.large_genes, layout.gene_slot[2]) == (1, 0)


def test_the_quick_logarithm_is_as_accurate_as_numpys():
    edges = np.sqrt(2) * 2.0 ** np.arange(60) - 1
    x = np.concatenate([[0], np.logspace(-300, 300, 20_001), edges, np.nextafter(edges, 0), np.nextafter(edges, 1e99)])
    np.testing.assert_allclose(jax.jit(log1p)(x), np.log1p(x), rtol=2e-15, atol=0)
    assert np.isnan(jax.jit(log1p)(np.array([np.nan, np.inf]))).all()


@settings(derandomize=True, max_examples=50, deadline=None, database=None)
@given(st.integers(4, 100), st.floats(0.5, 30), st.floats(0, 10))
def test_the_quick_trend_is_the_design_matrix_product(k, span, spare_width):
    relative_width = max(0.25, (k - 3) / 60) + spare_width  # from the narrowest that Priors allows
    locations, beta = np.linspace(-1, span - 1, k - 2), np.random.default_rng(k).normal(size=k)
    width, log_mu = np.float64(relative_width * (locations[1] - locations[0])), np.linspace(-60, 60, 999)
    expected = beta @ design_matrix(log_mu, locations, width)
    np.testing.assert_allclose(trend(log_mu, beta, locations, width), expected, atol=1e-8)
