"""Nothing irrelevant moves Antolini's C of curves, whether it visits all pairs or uses blocks."""

import jax
import numpy as np
import pytest

import jaxsurv as js
from jaxsurv._engine.tuning import tuned
from tests import oracle
from tests.data import assert_close, cohort
from tests.oracle import curves as brute

Curves = js.PredictedCurves
N, GRID = 200, np.array([1.0, 2, 3, 4])
BLOCKS = {"dense_curves": 0, "block_pairs": 0, "stratum_pairs": 0}


@pytest.fixture(params=[{}, BLOCKS], ids=["pairs", "blocks"])
def route(request):
    with tuned(**request.param):
        yield


def mean_credit(gaps, time, event, **options):
    pairs = oracle.pair_weights(time, event, **options)
    return (pairs * (np.sign(gaps) + 1) / 2).sum() / pairs.sum()


def gaps_of(values, ticks, parts):
    """(n, n) gaps at each row's time, which is `ticks / parts`. Each is `parts` times too big."""
    values, (knot, rest) = np.pad(values, [(0, 0), (1, 1)]), np.divmod(ticks, parts)
    low, high = (
        values[np.arange(len(ticks)), k][:, None] - values[:, k].T for k in (knot, knot + 1)
    )
    return low * (parts - rest)[:, None] + high * rest[:, None]


def votes(levels, parts, seed=0):
    """Curves as integers up to `levels`, times in `parts` of an interval, and two causes."""
    rng = np.random.default_rng(seed)
    counts = np.sort(rng.integers(0, levels + 1, (N, 4)), 1)
    return counts, rng.integers(1, 4 * parts + 1, N), rng.integers(0, 3, N)


def options_of(time):
    rng = np.random.default_rng(1)
    weights = rng.integers(0, 3, N) * 10 ** rng.uniform(-1, 1, N)
    entry = np.floor(time * rng.uniform(0, 0.99, N))
    return {"cause": 1, "weights": weights, "entry": entry, "tau": 3.77}


def test_a_row_of_weight_0_does_not_place_its_tie_group():
    incidence = np.array([[0.9, 0.91], [0.5, 0.5], [0.1, 0.8]] + [[0.3, 0.4]] * 22_000)
    time, row = np.append([1.25, 1.75, 1.75], np.full(22_000, 2)), np.arange(22_003)
    curves = Curves.from_incidence(incidence, [1, 2])
    assert_close(js.antolini_c(curves, time, row < 3, weights=1.0 * (row != 1)), 1)


def test_repeating_all_the_rows():
    counts, ticks, causes = votes(10, 3)
    expected = mean_credit(gaps_of(counts, ticks, 3), ticks, causes > 0)
    rows = np.tile(np.arange(N), 110)
    curves = Curves.from_incidence(counts[rows] / 10, GRID)
    assert_close(js.antolini_c(curves, ticks[rows] / 3, causes[rows] > 0), expected)


@jax.jit
def compiled(curves, time, event, options):
    return js.antolini_c(curves, time, event, **options)


def check_fractions(levels, parts, dtype, call):
    counts, ticks, causes = votes(levels, parts)
    options = options_of(ticks / parts)
    expected = mean_credit(gaps_of(counts, ticks, parts), ticks / parts, causes, **options)
    incidence, survival = (dtype(x / levels) for x in (counts, levels - counts))
    forms = [
        (Curves.from_incidence, x) for x in (incidence, 1 - survival, dtype(1e-20) * incidence)
    ]
    for make, values in [*forms, *((Curves.from_survival, x) for x in (survival, 1 - incidence))]:
        assert_close(call(make(values, GRID), dtype(ticks / parts), causes, options), expected)


@pytest.mark.usefixtures("route")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_curves_that_cross_at_an_event_are_tied(dtype):
    for levels, parts in (3, 4), (10, 10), (100, 12), (500, 3):
        check_fractions(levels, parts, dtype, compiled)


@pytest.mark.usefixtures("route", "x64")
def test_curves_in_float32_keep_their_ties_under_x64():
    check_fractions(10, 10, np.float32, compiled.__wrapped__)


@pytest.mark.usefixtures("route")
def test_close_curves_keep_their_order_beside_rows_that_play_no_part():
    counts, ticks, causes = votes(10**5, 4)
    options = options_of(ticks / 4)
    expected = mean_credit(gaps_of(counts, ticks, 4), ticks / 4, causes, **options)
    live = options["weights"][:, None] > 0
    for close in 1 - 2.0**-50 * counts, 0.5 - 2.0**-50 * counts, 2.0**-99 * (10**5 - counts):
        curves = Curves.from_survival(np.where(live, close, [0.9, 0.7, 0.2, 0.1]), GRID)
        assert_close(js.antolini_c(curves, ticks / 4, causes, **options), expected)


def test_blocks_are_exact_for_a_thousand_times_whatever_the_weights():
    rng = np.random.default_rng(0)
    counts, ticks = np.sort(rng.integers(0, 11, (1000, 4)), 1), rng.integers(1, 1001, 1000)
    event, weights = np.ones(1000), rng.integers(0, 4, 1000) * 10 ** rng.uniform(-9, 0, 1000)
    expected = mean_credit(gaps_of(counts, ticks, 250), ticks, event, weights=weights)
    for rows, scale in (np.arange(1000), 1), (rng.permutation(1000), 1e20):
        curves = Curves.from_incidence(counts[rows] / 10, GRID)
        with tuned(**BLOCKS):
            found = js.antolini_c(curves, ticks[rows] / 250, event, weights=scale * weights[rows])
        assert_close(found, expected)


def logit_gaps(logits, kind, ticks):
    """In float64, from the incidence where that is small and else from survival."""
    if kind == "hazard":
        hazard = np.logaddexp(0, logits).cumsum(1)
        incidence, survival = -np.expm1(-hazard), np.exp(-hazard)
    else:
        mass = np.exp(np.pad(logits, [(0, 0), (0, 1)]))
        mass /= mass.sum(1, keepdims=True)
        incidence, survival = mass.cumsum(1)[:, :-1], mass[:, ::-1].cumsum(1)[:, -2::-1]
    incidence, survival = np.pad(incidence, [(0, 0), (1, 1)]), np.pad(survival, [(0, 0), (1, 1)])

    def at(k):
        own = incidence[np.arange(N), k][:, None]
        from_1 = survival[:, k].T - survival[np.arange(N), k][:, None]
        return np.where(own < 0.5, own - incidence[:, k].T, from_1)

    knot, share = ticks // 3, (ticks % 3 / 3)[:, None]
    return at(knot) * (1 - share) + at(knot + 1) * share


@pytest.mark.usefixtures("route")
@pytest.mark.parametrize("kind", ["hazard", "pmf"])
def test_a_shift_of_the_logits(kind):
    _, ticks, causes = votes(1, 3)
    rng, options = np.random.default_rng(0), options_of(ticks / 3)
    logits = rng.normal(size=(N, 4)) - ticks[:, None] / 6
    for shift in -18, 18, rng.choice([-18, 18], (N, 1)), np.array([-18, -18, 18, 18]):
        expected = mean_credit(
            logit_gaps(logits + shift, kind, ticks), ticks / 3, causes, **options
        )
        curves = Curves.from_logits(logits + shift, GRID, kind=kind)
        assert_close(compiled(curves, ticks / 3, causes, options), expected)


def test_the_loss_of_rare_events():
    _, ticks, causes = votes(1, 3)
    logits = np.random.default_rng(0).normal(size=(N, 4)) - ticks[:, None] / 6 - 18
    pairs = oracle.pair_weights(ticks, causes > 0)
    credit = oracle.sigmoid(logit_gaps(logits, "hazard", ticks) / 1e-8)
    curves = Curves.from_logits(logits, GRID, kind="hazard")
    found = js.concordance_loss(curves, ticks / 3, causes > 0, temperature=1e-8)
    assert_close(found, 1 - (pairs * credit).sum() / pairs.sum())


def test_a_bootstrap_in_blocks_keeps_the_ties():
    (counts, ticks, causes), key = votes(10, 3), jax.random.key(0)
    rows = Curves.from_survival(1 - counts / 10, GRID), ticks / 3, causes > 0
    with tuned(**BLOCKS):
        found = js.bootstrap(js.antolini_c, *rows, key=key, replicates=16).replicates
    drawn, gaps = np.asarray(js.bootstrap_weights(key, N, 16), float), gaps_of(counts, ticks, 3)
    assert_close(found, [mean_credit(gaps, *rows[1:], weights=x) for x in drawn])


@pytest.mark.usefixtures("route")
def test_cox_curves_of_equal_strata_are_tied():
    """The second stratum is the first three times over, so only rounding parts their hazards."""
    fit, new = cohort(30, 3), cohort(N)
    rows, strata = np.tile(np.arange(30), 4), np.arange(120) >= 30
    baseline = js.breslow(*(x[rows] for x in fit.rows), strata=1 * strata)
    curves = baseline.curves(new.risk, strata=new.strata % 2)
    read, outcomes = brute.cox_reader(fit.rows, new.risk), (new.time, new.event)
    expected = brute.antolini_c(read, *outcomes, weights=new.weights)
    assert_close(js.antolini_c(curves, *outcomes, weights=new.weights), expected)
