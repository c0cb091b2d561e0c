"""Laws that every result obeys, tested over the whole catalogue and the options that each takes.

A new entry of the catalogue must obey them all, unless it is listed here with a reason. A perfect
model is in `test_perfect_model.py`, and what a report says in `report/test_methods_and_notes.py`.
"""

import functools
import inspect
import pickle

import jax
import numpy as np
import pandas as pd
import pytest

import jaxsurv as js
from tests.catalogue import CALLS, COLUMNS, clean, having, reads
from tests.catalogue.entry import Call
from tests.data import assert_close

KEY = {"key": jax.random.key(0), "replicates": 63}
TIMES = "time", "entry", "horizons", "horizon", "tau"
PER_ROW = *COLUMNS, "causes", "entry", "group", "weights"
# Between them, the designs have every option, and every pair that changes where weights come from.
DESIGNS = {
    "plain": "",
    "late entry": "entry strata cause",
    "censoring by group": "censoring cause",
    "entry by group": "entry censoring",
}


def rows(n, seed=5):
    """The catalogue's arguments, with columns for every option. Each group is followed to 16."""
    d, rng = clean(n, seed), np.random.default_rng(seed)
    d["time"], d["group"] = np.append([16.0] * 4, d["time"][4:]), np.arange(n) % 2
    late = np.floor(d["time"] * rng.uniform(0, 0.9, n)) * (rng.random(n) < 0.4)
    d["entry"], d["weights"] = late * (np.arange(n) >= 4), rng.integers(1, 4, n) * 1.0
    return d | {"causes": d["event"] * rng.choice([1, 1, 2], n)}


def changed(d, names, change):
    return d | {name: change(d[name]) for name in names}


def takes(name, option):
    call = CALLS[name]
    if not isinstance(call, Call):
        return option == "entry" and name not in ("censoring_curve", "Accumulator")
    function = call.function.args[0] if hasattr(call.function, "args") else call.function
    return option in inspect.signature(function).parameters


def under(name, design, d):
    """The arguments and the options of a call under a design."""
    given = {
        "entry": d["entry"],
        "strata": d["group"],
        "cause": 1,
        "censoring": js.Censoring(strata=d["group"]),
    }
    options = {key: given[key] for key in DESIGNS[design].split() if takes(name, key)}
    return d | {"event": d["causes"]} if "cause" in options else d, options


def result(name, design, d):
    d, options = under(name, design, d)
    return CALLS[name](d, weights=d["weights"], **options)


def cases(names, designs=DESIGNS):
    """Each name with each design whose first option it takes."""
    return [
        (name, design)
        for name in sorted(names)
        for design in designs
        if all(takes(name, key) for key in DESIGNS[design].split()[: 1 + ("group" in design)])
        or (design == "censoring by group" and takes(name, "censoring"))
    ]


def over(names, designs=DESIGNS):
    return pytest.mark.parametrize(("name", "design"), cases(names, designs))


# Law 1: nothing irrelevant moves a result.

D = rows(30)
BY_ROW = {"ipcw", "horizon_ipcw"}  # They give a row its weight whatever its case weight is.
# These count rows, or add the logarithm of their number. Others draw rows by their place.
COUNTING = {"pair_counts", "weight_diagnostics", "calibration_curve", "d_calibration", "cox_loss"}
DRAWING = {"bootstrap", "bootstrap_compare"}
# More rows make these more precise.
UNCERTAIN = {"influence", "estimate", "compare", "evaluate", "logrank", "restricted_mean"}
UNCERTAIN |= {"aalen_johansen", *DRAWING}
# A row's copies are ties, as in Efron's method; or pairs; or steps of an interpolated quantile.
OF_COPIES = {"calibration_slope", "gonen_heller_c", "smooth_calibration"}


@over(CALLS.keys() - BY_ROW)
def test_rows_of_weight_zero_move_nothing(name, design):
    # They tie with real rows in every column, come first among them, and outlast them all.
    dead = changed(D, PER_ROW, lambda x: x[:20])
    dead |= {"weights": np.zeros(20), "time": np.append([30.0, 30], dead["time"][2:])}
    dead = changed(dead, ["risk", "probability", "first_probability"], lambda x: x[::-1])
    parts = (D, dead) if name in DRAWING else (dead, D)
    both = D | {key: np.concatenate([x[key] for x in parts]) for key in PER_ROW}
    assert_close(result(name, design, both), result(name, design, D), 2e-5)


@over(CALLS.keys() - COUNTING)
def test_the_scale_of_the_weights_moves_nothing(name, design):
    for scale in 1e-3, 37:
        scaled = changed(D, ["weights"], lambda x, scale=scale: scale * x)
        assert_close(result(name, design, scaled), result(name, design, D), 2e-5)


@over(CALLS.keys() - COUNTING - UNCERTAIN - OF_COPIES - BY_ROW)
def test_repeating_all_the_rows_moves_nothing(name, design):
    twice = changed(D, PER_ROW, lambda x: np.repeat(x, 2, 0))
    assert_close(result(name, design, twice), result(name, design, D), 2e-5)


def test_what_counts_rows_has_parts_that_do_not():
    def parts(d):
        curve, test = (result(name, "plain", d) for name in ("calibration_curve", "d_calibration"))
        gradient = jax.grad(lambda risk: result("cox_loss", "plain", d | {"risk": risk}))(d["risk"])
        return curve[:2], test[1:], result("pair_counts", "plain", d)[-1], gradient

    assert_close(parts(changed(D, ["weights"], lambda x: 37 * x)), parts(D), 1e-5)


@over(CALLS.keys() - having("in_time_units"))
def test_the_type_and_unit_of_time_move_nothing(name, design):
    for d in (
        changed(D, TIMES, lambda x: x / 365.25),
        changed(D, TIMES, lambda x: np.int64(x) * 86_400_000),
        changed(changed(D, TIMES, lambda x: x / 10), TIMES[:2], np.float32),
        changed(
            changed(D, TIMES, lambda x: np.int64(x).astype("m8[D]")),
            TIMES[:2],
            lambda x: x.astype("m8[ns]"),
        ),
    ):
        assert_close(result(name, design, d), result(name, design, D), 2e-5)


# The last column of an array of risks stays in force. A group's size rests on its late entrants.
AT_HORIZONS = {name for name in CALLS if reads(name) & {"horizons", "horizon", "tau"}}
AT_HORIZONS = AT_HORIZONS - {"antolini_c"} | {"calibration_line"}


@over(AT_HORIZONS, list(DESIGNS)[:3])
def test_follow_up_after_the_horizon_moves_nothing(name, design):
    late, rng = D["time"] > 14, np.random.default_rng(0)
    time, event = rng.integers(20, 30, 30) * 1.0, rng.integers(0, 2, 30)
    redrawn = D | {"time": np.where(late, time, D["time"])}
    redrawn = changed(redrawn, ["event", "causes"], lambda x: np.where(late, event, x))
    assert_close(result(name, design, redrawn), result(name, design, D), 2e-5)


# Law 3: with fixed weights, a mean over rows is the mean over its batches.

MEANS = "brier_score integrated_brier_score log_loss integrated_log_loss time_error"


@over([*MEANS.split(), "hazard_loss", "pmf_loss"], ["plain", "late entry"])
def test_a_mean_and_its_gradient_are_those_of_the_batches(name, design):
    d, options = under(name, design, D)
    call, first = CALLS[name], CALLS[name].names[0]
    if takes(name, "ipcw"):
        horizons = d["tau" if name == "time_error" else "horizons"]
        fitted = {"entry": options.get("entry"), "weights": d["weights"]}
        options["ipcw"] = np.asarray(js.horizon_ipcw(d["time"], D["event"], horizons, **fitted))

    @jax.jit
    @jax.value_and_grad
    def total(predicted, where):
        mean = call(d | {first: predicted}, weights=d["weights"], where=where, **options)
        return mean.sum() * (where * d["weights"]).sum()

    # Batches in the order of time: the first ends long before the horizons, and with a censoring.
    batch = np.argsort(np.lexsort((-d["event"], d["time"]))) // 2
    parts = [total(d[first], batch == k) for k in range(15)]
    assert_close(jax.tree.map(lambda *x: sum(x), *parts), total(d[first], batch >= 0), 1e-5)


# Law 4: every route agrees, and limits stay in range.

MANY = rows(240)
OF_A_MODEL = {
    name
    for name, call in CALLS.items()
    if isinstance(call, Call) and call.names[1:3] == ("time", "event") and name != "pair_counts"
    if not hasattr(call.function, "args")
}
RESAMPLED_ONLY = {"smooth_calibration", "roc_curve", "logrank"}  # Some field has no derivative.


def fields(found):
    return [found] if hasattr(found, "low") else [x for x in found if x is not None]


def inferred(route, name, design, d, **more):
    d, options = under(name, design, d)
    return fields(CALLS[name].through(route, d, weights=d["weights"], **options, **more))


def assert_in_range(found):
    low, high = found.value_range
    assert not ((found.low < low) | (found.high > high) | (found.low > found.high)).any()


@pytest.mark.parametrize("name", sorted(OF_A_MODEL))
def test_every_route_agrees_and_keeps_its_range(name):
    design = cases([name])[-1][1]
    cluster = np.arange(240)
    resampled = inferred(js.bootstrap, name, design, MANY, cluster=cluster, **KEY)
    counts = np.asarray(js.bootstrap_weights(KEY["key"], 240, 1))[0]
    d, options = under(name, design, MANY)
    direct = CALLS[name].through(
        lambda f, *x, **y: f(*x, **y), d, weights=d["weights"] * counts, **options
    )
    direct = list(direct)[-len(resampled) :] if isinstance(direct, tuple) else [direct]
    if name not in ("roc_curve", "logrank"):  # A threshold of infinity, and p-values near 0.
        assert_close([x.replicates[0] for x in resampled], direct, 1e-4)
    for found in resampled:
        assert_in_range(found)
    if name in RESAMPLED_ONLY:
        return
    estimates = inferred(js.estimate, name, design, MANY, cluster=cluster)
    for found, other in zip(estimates, resampled, strict=True):
        assert_close(found.value, other.value, 1e-5)
        assert (
            found.value_range == other.value_range == pickle.loads(pickle.dumps(found)).value_range
        )
        assert_in_range(found)
        for method in "rubin", "random_effects":
            pooled = [js.pool([x, x._replace(se=3 * x.se)], method=method) for x in (found, other)]
            assert pooled[0].scale == pooled[1].scale
            assert_in_range(pooled[0])
    if name not in ("calibration_curve", "d_calibration"):  # Their bins move with a resample.
        ratio = np.nanmedian(
            np.concatenate(
                [np.ravel(x.se / y.se) for x, y in zip(estimates, resampled, strict=True)]
            )
        )
        assert 0.7 < ratio < 1.4


@pytest.mark.parametrize("name", sorted(OF_A_MODEL - RESAMPLED_ONLY - {"d_calibration"}))
def test_arbitrary_clusters_change_an_interval_only_by_its_degrees_of_freedom(name):
    design = cases([name])[-1][1]
    alone, together = (
        inferred(js.estimate, name, design, MANY, cluster=np.arange(240) % k) for k in (240, 40)
    )
    for own, found in zip(alone, together, strict=True):
        # The clusters' standard error is as likely to be under the rows' as over.
        widths = np.ravel((found.high - found.low) / (own.high - own.low))
        ratio = np.nan_to_num(np.ravel(found.se / own.se), nan=1)
        assert (widths < 1.25 * np.maximum(ratio, 1)).all() and (
            widths > 0.8 * np.minimum(ratio, 1)
        ).all()


REPORTED = {
    "harrell_c": (js.harrell_c, "risk", "tau strata"),
    "uno_c": (js.uno_c, "risk", "tau strata cause censoring"),
    "auc": (js.cumulative_dynamic_auc, "risk", "strata cause censoring"),
    "brier": (js.brier_score, "probability", "cause censoring"),
    "scaled_brier": (js.scaled_brier_score, "probability", "cause censoring"),
    "calibration_ratio": (js.calibration_ratio, "probability", "cause censoring"),
    "antolini_c": (js.antolini_c, "curves", "tau cause"),
    "integrated_brier": (js.integrated_brier_score, "curves", "cause censoring"),
    "integrated_log_loss": (js.integrated_log_loss, "curves", "cause censoring"),
    "calibration_slope": (js.calibration_line, "probability", "cause censoring"),
    "net_benefit": (js.net_benefit, "probability", "cause censoring"),
    **dict.fromkeys(
        ["ici", "e50", "e90"], (js.smooth_calibration, "probability", "cause censoring")
    ),
}


@pytest.mark.parametrize("design", ["plain", "late entry", "entry by group"])
def test_every_row_of_a_report_is_that_of_its_own_call(design):
    d, given = under("uno_c", design, MANY)
    given |= {"tau": 12, "weights": d["weights"], "cluster": np.arange(240) % 60}
    curves = js.PredictedCurves.from_incidence(d["probability"], d["horizons"])
    outcome, horizons = (d["time"], d["event"]), d["horizons"][1:]
    more = {"probabilities": curves, "thresholds": 0.3, "full": True, "bins": 3, **KEY}
    report = js.evaluate(d["risk"], *outcome, horizons, **given, **more)
    predictions = {"risk": d["risk"], "probability": curves, "curves": curves}

    def keywords(names):
        return {k: given[k] for k in f"entry weights cluster {names}".split() if k in given}

    for row in (x for x in report.rows if x.model == "model" and x.versus is None):
        metric, predicted, names = REPORTED[row.metric]
        rest = [horizons] if "integrated" in row.metric else [row.horizon, row.threshold]
        route = (
            functools.partial(js.bootstrap, **KEY)
            if metric is js.smooth_calibration
            else js.estimate
        )
        found = route(
            metric,
            predictions[predicted],
            *outcome,
            *(x for x in rest if x is not None),
            **keywords(names),
        )
        found = getattr(found, row.metric.removeprefix("calibration_"), found)
        assert_close(row[4:8], [found.value, found.se, found.low, found.high], 1e-4)
        assert row.value_range == found.value_range
    bins = js.estimate(
        js.calibration_curve, curves, *outcome, 9, bins=3, **keywords("cause censoring")
    )
    assert_close(report.observed["model"][9], bins.observed, 1e-5)


# Law 5: what the input knows is kept.

OF_CURVES = sorted(
    name
    for name in OF_A_MODEL
    if "Predict" in str(next(iter(inspect.signature(CALLS[name].function).parameters.values())))
    if name != "antolini_c"
)


def with_curves(name, curves, d, **options):
    args, keywords = CALLS[name].arguments(d, **options)
    return CALLS[name].function(curves, *args[1:], **keywords)


@pytest.mark.parametrize("name", OF_CURVES)
def test_curves_keep_their_index(name):
    table, d = pd.DataFrame(D["probability"]), changed(D, ["time"], pd.Series)
    curves = js.PredictedCurves.from_incidence(table[::-1], D["horizons"])
    with pytest.raises(ValueError, match="different indexes"):
        with_curves(name, curves, d)
    expected = with_curves(
        name, js.PredictedCurves.from_incidence(D["probability"], D["horizons"]), D
    )
    assert_close(with_curves(name, curves[::-1], d), expected)


@pytest.mark.parametrize("name", [name for name in OF_CURVES if takes(name, "cause")])
def test_curves_keep_their_cause(name):
    logits, d = np.random.default_rng(0).normal(size=(30, 3, 2)), D | {"event": D["causes"]}
    every, second = (
        js.PredictedCurves.from_logits(logits, D["horizons"], kind="pmf", cause=x)
        for x in (None, 2)
    )
    assert_close(with_curves(name, every, d, cause=2), with_curves(name, second, d, cause=2))
    for curves, arguments, cause in (
        (second, d, 1),
        (second, D, None),
        (every, D, None),
        (every, d, 3),
    ):
        with pytest.raises(ValueError, match="cause"):
            with_curves(name, curves, arguments, cause=cause)


# Law 6: an ordinary call gets an answer.

NAMED = [x for x in map(vars(js).get, js.__all__) if hasattr(x, "_fields")]
NAMED = [x for x in NAMED if x not in (js.Check, js.Support)]  # Only `evaluate` makes them.


@pytest.mark.parametrize("kind", NAMED, ids=lambda kind: kind.__name__)
def test_every_named_result_can_be_exported(kind):
    def function(x):
        return kind._make(x + k for k in range(len(kind._fields)))

    stored = jax.export.export(jax.jit(function))(1.0).serialize()
    found = jax.export.deserialize(stored).call(1.0)
    assert type(found) is kind and found == function(1.0)


def test_a_range_is_kept_through_transformations_and_export():
    def found(risk):
        return js.estimate(js.harrell_c, risk, D["time"], D["event"]), js.pair_counts(
            risk, D["time"], D["event"]
        )

    risks = np.stack([D["risk"], D["other"]])
    stored = jax.export.export(jax.jit(jax.vmap(found)))(risks).serialize()
    both, counts = jax.export.deserialize(stored).call(risks)
    value, _, _, _ = both
    assert both.value_range == (0, 1)
    assert_close(2 * value - 1, counts.somers_d)
