"""The numerical building blocks, against numpy and the plain recurrence."""

import math

import numpy as np
import pytest

from dpfci.compiled import elementary
from dpfci.compiled.jit import kernel
from dpfci.compiled.pointers import pointer
from dpfci.engines.tails import far, normal, series
from dpfci.engines.tails.recurrence import support_distribution
from tests import oracle

SHAPES = {
    "uniform": lambda rng, n: rng.random(n),
    "halves": lambda rng, n: np.full(n, 0.5),
    "equal": lambda rng, n: np.full(n, rng.random()),
    "near 0": lambda rng, n: rng.beta(0.3, 40, n),
    "near 1": lambda rng, n: 1 - rng.beta(0.3, 40, n),
    "both ends": lambda rng, n: rng.beta(0.05, 0.05, n),
    "mostly certain": lambda rng, n: np.where(rng.random(n) < 0.95, 1.0, rng.random(n)),
}


BLOCKS = np.zeros(series.KEPT_WORDS)


@kernel
def series_tail(sums, order, min_support, slack, blocks):
    return series.tail(sums, order, min_support, slack, pointer(blocks))


@kernel
def logs(x):
    return elementary.log(x), elementary.log1p(-x) if x < 1 else 0.0


def test_logs():
    rng = np.random.default_rng(0)
    for x in [
        *10 ** rng.uniform(-300, 300, 1000),
        *rng.random(2000),
        *(1 - 10 ** rng.uniform(-16, 0, 500)),
        1.0,
    ]:
        assert logs(x) == pytest.approx((np.log(x), np.log1p(-x) if x < 1 else 0), rel=5e-16, abs=0)


@kernel
def normal_curve(z):
    return normal.curve(z)[0]


def test_the_normal_curve_is_within_its_stated_error():
    for z in [*np.linspace(-9, 9, 2001), -1e6, 1e6]:
        assert abs(normal_curve(z) - math.erfc(-z / math.sqrt(2)) / 2) < normal._CURVE_ERROR


@pytest.mark.parametrize("variance", [2, 2.5, 3, 5, 10, 100, 1e4, 1e7])
def test_the_integral_that_bounds_the_normal_tail(variance):
    end = min(np.pi / 2, 12 / np.sqrt(variance))
    theta = (np.arange(100_000) + 0.5) / 100_000 * end
    x, gauss, skew = np.sin(theta) ** 2, np.exp(-2 * variance * theta**2), 4 * variance * theta**3 / 3
    most, least = np.exp(-2 * variance * x), np.exp(2 * variance * np.log1p(-x))
    first_integral = (theta - np.sin(theta) * np.cos(theta)) / 2
    other_phase = 4 * variance * (np.tan(theta) - theta - 2 * first_integral) + skew
    off = np.maximum(most - gauss, gauss - least) + gauss * np.minimum(other_phase + skew**2 / 2, 2 + skew)
    inside = (most * (1 / np.sin(theta) - 1 / theta) + off / theta).mean() * end
    beyond = np.pi / 2 + 4 * theta
    outside = (
        (np.exp(-2 * variance * beyond**2) * (1 / beyond + 4 * variance * beyond**2 / 3)).mean() * 4 * end
    )
    assert 0.07 < (inside + outside) / np.pi * variance < normal.ERROR


@kernel
def normal_tails(sums, min_support):
    return normal.normal_tail(sums, min_support, 0.0), normal.most_tail(sums[0], 0.2 * sums[1], min_support)


@pytest.mark.parametrize("shape", SHAPES)
def test_normal_error_bound_holds(shape):
    rng, tried = np.random.default_rng(4), 0
    for n in (9, 14, 30, 100, 400, 1500):
        p = SHAPES[shape](rng, n)
        sums, tails = power_sums(p), np.cumsum(oracle.support_masses(p)[::-1])[::-1]
        for s in range(1, n + 1) if sums[1] > 4 * normal.LEAST_VARIANCE else ():
            (value, error), most = normal_tails(sums, s)
            assert abs(value - tails[s]) <= error and tails[s] <= most
            tried += 1
    assert tried


@kernel
def exp_and_sin(x):
    return elementary.exp(x), elementary.sin_pi(x)


def power_sums(p):
    w, d = 4 * p * (1 - p), 2 * p - 1
    return np.array([p.sum()] + [total for k in range(1, 9) for total in ((w**k).sum(), (d * w**k).sum())])


def test_exp_and_sin():
    for x in np.random.default_rng(0).uniform(-1, 1, 2000) * np.repeat([1e-5, 1, 30, 700], 500):
        exp, sin = exp_and_sin(x)
        assert exp == pytest.approx(np.exp(x), rel=1e-15, abs=0)
        assert sin == pytest.approx((-1) ** round(x) * np.sin(np.pi * (x - round(x))), rel=1e-15, abs=0)


@pytest.mark.parametrize("shape", SHAPES)
def test_banded_recurrence(shape):
    rng = np.random.default_rng(1)
    for n in (0, 1, 7, 8, 9, 300):
        p = SHAPES[shape](rng, n)
        lowest, masses = support_distribution(p)
        spread = np.zeros(n + 1)
        spread[lowest : lowest + len(masses)] = masses
        np.testing.assert_allclose(spread, oracle.support_masses(p), rtol=1e-12, atol=1e-26)


@pytest.mark.parametrize("shape", SHAPES)
def test_series_error_bound_holds(shape):
    rng = np.random.default_rng(2)
    for n in (1, 5, 20, 60, 200, 1000):
        p = SHAPES[shape](rng, n)
        tails = np.append(np.cumsum(oracle.support_masses(p)[::-1])[::-1], 0)
        deviation = np.sqrt((p * (1 - p)).sum()) + 1
        for z in np.linspace(-8, 8, 33):
            s = int(np.clip(p.sum() + z * deviation, 1, n + 1))
            for order, slack in ((1, 0.0), (3, 0.0), (7, 0.0), (7, 1e-5)):
                value, error = series_tail(
                    power_sums(p) + rng.uniform(-slack, slack, 17), order, s, slack, BLOCKS
                )
                assert abs(value - tails[s]) <= error
                if (n, order, slack) == (1000, 7, 0) and deviation > 6:
                    assert error < 1e-8


@pytest.mark.parametrize("shape", ["uniform", "near 0", "mostly certain", "halves"])
@pytest.mark.parametrize("rows", [16_384, 25_000, 60_001])
def test_long_runs_are_joined(shape, rows):
    p = SHAPES[shape](np.random.default_rng(rows), rows)
    lowest, masses = support_distribution(p)
    least, expected = 0, np.ones(1)
    for start in range(0, rows, 5000):
        shift, band = support_distribution(p[start : start + 5000])
        least, expected = least + shift, np.convolve(expected, band)
    assert masses == pytest.approx(expected[lowest - least :][: len(masses)], rel=1e-10, abs=1e-25)
    assert masses.sum() == pytest.approx(1, abs=1e-10)


@kernel
def tail_far_out(sums, min_support, slack):
    return far.far_tail(sums, min_support, slack)


@pytest.mark.parametrize("shape", SHAPES)
def test_far_tails_keep_their_digits(shape):
    rng = np.random.default_rng(3)
    for n in (8000, 30_000, 400_000):
        p = SHAPES[shape](rng, n)
        (lowest, masses), deviation = support_distribution(p), np.sqrt((p * (1 - p)).sum())
        for z in np.linspace(-9, 9, 37):
            s, slack = int(p.sum() + z * deviation), rng.choice([1e-9, 1e-3])
            smaller = masses[s - lowest :].sum() if z > 0 else masses[: s - lowest].sum()
            value, error = tail_far_out(power_sums(p) + rng.uniform(-slack, slack, 17), s, slack)
            assert abs((value if z > 0 else 1 - value) - smaller) <= error + 1e-10 * smaller
            if deviation > 50 and 3.5 <= abs(z) <= 7:
                assert error < 0.01 * smaller + 3e-16


def test_the_bound_on_a_row_that_far_tails_assume():
    p, v = np.geomspace(1e-6, 0.5, 200)[:, None], 2 * np.exp(2j * np.pi * np.linspace(0, 1, 1000))
    assert (abs(np.log1p(p * np.expm1(v)) - p * v) / (p * (1 - p))).max() < 4.4


@kernel
def rough_and_above(x):
    return elementary.rough_exp(x), elementary.rough_sin_pi(x), elementary.above_exp(x)


def test_the_rough_functions_are_within_their_stated_errors():
    for x in np.random.default_rng(0).uniform(-1, 1, 3000) * np.repeat([1, 30, 700], 1000):
        exp, sin, above = rough_and_above(x)
        assert abs(exp / np.exp(x) - 1) < 1e-11 and 1 <= above / np.exp(x) < 1.062
        assert abs(sin - (-1) ** round(x) * np.sin(np.pi * (x - round(x)))) < 6.1e-12


@pytest.mark.parametrize("chance", [1 / 3, 0.1])
@pytest.mark.parametrize("sort", ["rows", "items", "a gap"])
def test_a_near_tie_among_millions_of_equal_rows(sort, chance):
    """The rounding of each row goes the same way, and must not add up."""
    import pyarrow as pa
    from scipy.stats import binom

    import dpfci

    rows, chances = 2_000_000, np.full(2_000_000, chance)
    support = int(rows * chance) + 100
    tail, kinds = binom.sf(support - 1, rows, chance), ("closed", "frequent")
    arrays = np.arange(rows + 1), np.zeros(rows, np.int32), pa.array(["a", "b"])
    if sort == "a gap":  # Only the last row lacks b.
        arrays = np.minimum(2 * arrays[0], 2 * rows - 1), np.tile([0, 1], rows)[:-1], arrays[2]
        tail, kinds = chance * binom.sf(support - 2, rows - 1, chance), ("closed",)
    database = dpfci.Database(*arrays, *((np.ones(rows), chances) if sort == "items" else (chances,)))
    for kind in kinds:
        found = [
            len(dpfci.mine(database, support, tail + step, kind=kind, exclude="b"))
            for step in (-3e-12, 3e-12)
        ]
        assert found == [1, 0]
