"""Ordinary input just works, and bad input is named, for every public function."""

import datetime
import inspect
import uuid

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import jaxsurv as js
from tests.catalogue import (
    CALLS,
    COLUMNS,
    ENTRIES,
    EVERYTHING,
    LOSSES,
    METRICS,
    clean,
    having,
    reads,
)
from tests.data import assert_close

D = clean()
TIMES, SCORES = ("time", "horizons", "horizon", "tau"), ("risk", "other")
RESAMPLED = {"bootstrap", "bootstrap_compare"}
BY_VALUE = {"gonen_heller_c", "calibration_slope", "saturation", "breslow", *LOSSES}
RANK_BASED = [name for name in CALLS if name not in BY_VALUE | having("by_value")]


def changed(names, change, d=D):
    return {**d, **{name: change(d[name]) for name in names}}


def container(series, frame):
    return changed(COLUMNS, lambda x: series(x) if x.ndim == 1 else frame(x))


class Foreign:
    """Stands for a tensor of another library, which offers only the array protocol."""

    def __init__(self, values):
        self.values, self.shape = values, values.shape

    def __array__(self, dtype=None, copy=None):
        return np.asarray(self.values, dtype)


INDEX = np.arange(40)[::-1] * 3
ORDINARY = {
    "lists": changed([*COLUMNS, "horizons"], np.ndarray.tolist),
    "jax": changed(D, jnp.asarray),
    "pandas": container(lambda x: pd.Series(x, INDEX), lambda x: pd.DataFrame(x, INDEX)),
    "nullable": container(
        lambda x: pd.Series(x).convert_dtypes(), lambda x: pd.DataFrame(x).convert_dtypes()
    ),
    "polars": container(pl.Series, pl.DataFrame),
    "array protocol": changed(COLUMNS, Foreign),
    "unmasked": changed(COLUMNS, np.ma.masked_array),
    "columns": changed(COLUMNS, lambda x: x.reshape(40, -1)),
    "boolean events": changed(["event"], lambda x: x == 1),
    "float events": changed(["event"], lambda x: x * 1.0),
    "float16": changed(COLUMNS, lambda x: x.astype(np.float16)),
    "bfloat16": changed([*SCORES, "probability"], lambda x: jnp.asarray(x, jnp.bfloat16)),
    "signed zeros": changed(SCORES, lambda x: np.where((x == 0) & (INDEX % 2 > 0), -0.0, x)),
    "unsigned times": changed(["time"], lambda x: x.astype(np.uint8)),
    "negative times": changed(TIMES, lambda x: x - 9),
    "Unix seconds": changed(TIMES, lambda x: x + 1.7e9),
    "nanoseconds": changed(TIMES, lambda x: np.int64(x) + 1_700_000_000_000_000_000),
    "timedelta": changed(TIMES, lambda x: np.int64(x).astype("m8[D]")),
    "dates": changed(TIMES, lambda x: np.int64(x).astype("M8[D]")),
    "durations in mixed units": {
        **changed(TIMES, lambda x: pd.to_timedelta(x, unit="D")),
        "tau": datetime.timedelta(hours=12 * 24),
        "horizons": [datetime.timedelta(days=x) for x in D["horizons"]],
    },
    "zoned dates": changed(
        TIMES, lambda x: pd.to_datetime(x, unit="D", utc=True).tz_convert("Asia/Tokyo")
    ),
    "differences of ages": changed(
        ["time"], lambda x: (INDEX / 7 + x) - INDEX / 7, changed(TIMES, lambda x: x / 10)
    ),
    "Unix milliseconds": changed(TIMES, lambda x: 1.7e9 + x / 1000),
    "arrow": container(pa.array, np.asarray),
    "labelled with the horizons": changed(
        ["probability"], lambda x: pd.DataFrame(x, columns=["4", "9", "14"])
    ),
    "tenths in float32": changed(["time"], np.float32, changed(TIMES, lambda x: x / 10)),
}
SHIFTED = (
    "negative times",
    "Unix seconds",
    "nanoseconds",
    "dates",
    "zoned dates",
    "Unix milliseconds",
)
SCALED = "differences of ages", "tenths in float32", "Unix milliseconds"
SAME_ORDER = {
    "near one": lambda x: 1 + 1e-12 * x,
    "tiny": lambda x: 1e-60 * x,
    "huge": lambda x: np.exp(100 + x),
    "infinite": lambda x: np.where(x == x.max(), np.inf, np.where(x == x.min(), -np.inf, x)),
    "big integers": lambda x: np.int64(4 * x) + 2**60,
}


def test_the_table_has_every_public_function():
    public = {name for name in js.__all__ if inspect.isfunction(getattr(js, name))}
    assert public - set(EVERYTHING) == {
        "bootstrap_weights",
        "checked",
        "fold_table",
        "pool",
    }


@pytest.mark.parametrize("name", CALLS)
def test_ordinary_input(name, subtests):
    expected = CALLS[name](D)
    left_out = SHIFTED * (name in having("from_origin")) + SCALED * (
        name in having("in_time_units")
    )
    for kind, d in ((kind, d) for kind, d in ORDINARY.items() if kind not in left_out):
        with subtests.test(kind):
            assert_close(CALLS[name](d), expected)


@pytest.mark.parametrize("name", RANK_BASED)
def test_scores_that_float32_cannot_tell_apart(name):
    for change in SAME_ORDER.values():
        assert_close(CALLS[name](changed(SCORES, change)), CALLS[name](D))


@pytest.mark.parametrize("name", sorted(BY_VALUE - {"breslow", *ENTRIES}))
def test_only_differences_of_scores_matter(name):
    assert_close(CALLS[name](changed(SCORES, lambda x: x + 1e9)), CALLS[name](D), 1e-5)


@pytest.mark.parametrize("name", CALLS)
def test_torch_tensors(name):
    torch = pytest.importorskip("torch")
    d = changed(COLUMNS, torch.tensor)
    assert_close(CALLS[name](changed(SCORES, torch.Tensor.bfloat16, d)), CALLS[name](D))


@pytest.mark.parametrize("name", CALLS)
def test_rows_left_out_play_no_part(name):
    def junk(x):
        return np.concatenate([x, np.full((9, *x.shape[1:]), np.nan), np.full_like(x[:3], -7)])

    found = CALLS[name](changed(COLUMNS, junk), where=np.arange(52) < 40)
    assert_close(found, CALLS[name](D), 1e-5)


@pytest.mark.parametrize("name", [name for name in CALLS if name not in RESAMPLED])
def test_row_order_does_not_matter(name):
    order = np.random.default_rng(0).permutation(40)
    assert_close(CALLS[name](changed(COLUMNS, lambda x: x[order])), CALLS[name](D), 1e-5)


@pytest.mark.parametrize(
    "name",
    [
        *(name for name in METRICS if name not in ("calibration_slope", *ENTRIES)),
        *sorted(having("repeats")),
        *("pair_counts", "roc_curve", "calibration_curve", "kaplan_meier", "censoring_curve"),
        *("breslow", "weight_diagnostics", "Accumulator"),
    ],
)
def test_a_weight_is_a_repeated_row(name):
    weights = np.arange(40) % 3
    expected = CALLS[name](changed(COLUMNS, lambda x: np.repeat(x, weights, 0)))
    assert_close(CALLS[name](D, weights=weights), expected, 1e-5)


@pytest.mark.usefixtures("both_ways")
@pytest.mark.parametrize("name", ["harrell_c", "brier_score", "bootstrap"])
def test_refilling_a_buffer_changes_no_earlier_result(name):
    def aligned(x):
        """JAX uses such an array without copying it."""
        memory = np.empty(x.nbytes + 64, np.uint8)
        return np.ndarray(x.shape, x.dtype, memory, -memory.ctypes.data % 64)

    d = clean(256)
    d |= {"event": d["event"] > 0, "probability": np.float32(d["probability"])}
    d["weights"] = np.float32(d["positive"])
    buffers = {key: aligned(d[key]) for key in ("event", "probability", "weights")}
    expected, found = CALLS[name](d, weights=d["weights"]), []
    for _ in range(30):
        for key, buffer in buffers.items():
            buffer[:] = d[key]
        found.append(CALLS[name]({**d, **buffers}, weights=buffers["weights"]))
        for buffer in buffers.values():
            buffer[:] = 0
    assert_close(found, [expected] * 30)


def test_no_rows_gives_empty_results_by_row():
    assert js.influence(js.harrell_c, [], [], []).shape == (0,)
    assert_close(js.roc_curve([], [], [], 1), [np.inf, np.nan, np.nan])


@pytest.mark.parametrize("name", sorted(CALLS.keys() - RESAMPLED - {"influence", "roc_curve"}))
def test_no_rows_is_as_if_all_were_left_out(name):
    found = CALLS[name](changed(COLUMNS, lambda x: x[:0]))
    assert_close(found, CALLS[name](D, where=np.zeros(40, bool)))


@pytest.mark.parametrize("name", METRICS)
def test_one_row_or_no_event_gives_no_number_out_of_thin_air(name):
    by_one_row = "brier" in name or name == "calibration_ratio"
    for d in [changed(COLUMNS, lambda x: x[:1]), changed(["event"], np.zeros_like)]:
        found = CALLS[name](d)
        if name in having("by_one_row"):
            assert not np.isinf(found).any()
        elif name in LOSSES or name == "saturation":
            assert found == 0
        elif not by_one_row and (name != "gonen_heller_c" or len(d["time"]) == 1):
            assert np.isnan(found).all()


@pytest.mark.parametrize("name", ["cumulative_dynamic_auc", "brier_score", "horizon_ipcw"])
def test_unsorted_and_repeated_horizons(name):
    order = [2, 0, 2]
    found = CALLS[name](changed(["horizons", "probability"], lambda x: x[..., order]))
    assert_close(found, np.asarray(CALLS[name](D))[order])


@pytest.mark.parametrize(
    "labels",
    [
        lambda x: [f"site {k}" for k in x],
        lambda x: pd.Series(x.astype(str), dtype="category"),
        lambda x: pl.Series(x.astype(str), dtype=pl.Categorical),
        lambda x: x + 2**60,
        lambda x: 1 + x * 1e-12,
        lambda x: pd.cut(pd.Series(x), 3),
        lambda x: pd.PeriodIndex.from_ordinals(x, freq="M"),
        lambda x: [uuid.UUID(int=int(k)) for k in x],
        lambda x: [("site", int(k)) for k in x],
        lambda x: pd.MultiIndex.from_arrays([x // 2, x % 2]),
    ],
)
def test_any_labels(labels):
    codes = np.arange(40) % 3
    for name, keyword in ("uno_c", "strata"), ("estimate", "cluster"), ("bootstrap", "cluster"):
        assert_close(*(CALLS[name](D, **{keyword: x}) for x in (labels(codes), codes)))


def spoiled(x, value, dtype=float):
    x = x.astype(dtype)
    x[[3, 8]] = value
    return x


def missing_forms(x):
    yield spoiled(x, np.nan)
    yield spoiled(x, None, object).tolist()
    yield np.ma.masked_invalid(spoiled(x, np.nan))
    if x.ndim == 1:
        yield pd.Series(spoiled(x, np.nan)).convert_dtypes()
        yield pl.Series(spoiled(x, None, object).tolist())
        yield pa.array(spoiled(x, None, object).tolist()).dictionary_encode()


@pytest.mark.parametrize("name", EVERYTHING)
def test_bad_input_is_named(name, subtests):
    def refused(pattern, options=None, **changes):
        if changes.keys() <= reads(name):
            with subtests.test(pattern), pytest.raises(ValueError, match=pattern):
                EVERYTHING[name]({**D, **changes}, **(options or {}))

    for column in COLUMNS:
        for values in missing_forms(D[column]):
            refused(
                r"`\w+` has (NaN or )?missing values.* 2 of 40 rows.*`where=`", **{column: values}
            )
        if len(reads(name) & set(COLUMNS)) > 1:
            refused(r"`\w+` has shape .* but `\w+` has length", **{column: D[column][1:]})
    refused("`time` has.* missing", time=spoiled(np.int64(D["time"]), "NaT", "m8[D]"))
    refused("`time` must hold numbers", time=D["time"].astype(str))
    refused("`event` must be 0.*1/2", event=D["event"] + 1)
    refused("`event` must be 0.*-1/1", event=2 * D["event"] - 1)
    refused("`event` must hold numbers", event=D["event"].astype(str))
    refused("swapped", time=D["event"], event=D["time"])
    refused("different indexes", time=pd.Series(D["time"]), event=pd.Series(D["event"], INDEX))
    refused("different indexes", time=pd.Series(D["time"]), risk=pd.Series(D["risk"], INDEX))
    refused("transposed", probability=D["probability"].T)
    refused("one column per", probability=D["probability"][:, :2])
    refused("`tau` must not be NaN", tau=np.nan)
    refused("`(horizons|grid|edges|time)` must not be NaN", horizons=[4, np.nan, 14])
    refused("both as durations", time=ORDINARY["timedelta"]["time"], horizons=D["horizons"])
    refused("`weights` must not be negative", {"weights": spoiled(np.ones(40), -1)})
    refused("`weights` has.* NaN", {"weights": spoiled(np.ones(40), np.nan)})
    refused("`weights` must be finite", {"weights": spoiled(np.ones(40), np.inf)})
    refused("`where` must be boolean", {"where": np.arange(40)})
    refused("falls as the horizon grows", probability=1 - D["probability"])
    refused("labelled 1, 2, 4", probability=pd.DataFrame(D["probability"], columns=[1, 2, 4]))
    refused("negative exactly where", time=D["time"] * (2 * D["event"] - 1))
    refused(
        "time zone",
        time=ORDINARY["zoned dates"]["time"],
        horizons=ORDINARY["dates"]["horizons"],
        **{"tau": ORDINARY["dates"]["tau"]} if name == "evaluate" else {},
    )
    if name != "antolini_c":
        refused("between 0 and 1", probability=100 * D["probability"])
        refused("between 0 and 1", first_probability=D["risk"])


TEMPERED = ["harrell_c", "uno_c", "antolini_c", "cumulative_dynamic_auc", "mean_auc", "auc_loss"]
FIXED_ROW, FIXED_GRID = np.ones(40), np.ones((40, 3))


@pytest.mark.parametrize(
    ("names", "options", "pattern"),
    [
        *(
            ([*TEMPERED, "concordance_loss"], {"temperature": x}, "`temperature`")
            for x in (0, -1, np.inf, np.nan, [1, 2])
        ),
        (["harrell_c", "pair_counts", "kaplan_meier", "cox_loss"], {"entry": D["time"]}, "before"),
        (["uno_c", "antolini_c", "concordance_loss"], {"ipcw": FIXED_GRID}, r"\(n,\) vector"),
        (["brier_score", "calibration_curve"], {"ipcw": FIXED_ROW}, r"\(n, H\) form"),
        (["cumulative_dynamic_auc", "auc_loss"], {"ipcw": FIXED_ROW, "cause": 1}, r"\(n, H\) form"),
        (["cumulative_dynamic_auc", "brier_score"], {"ipcw": FIXED_GRID.T}, "transposed"),
        (["uno_c", "cumulative_dynamic_auc"], {"ipcw": -FIXED_ROW}, "negative"),
        (["uno_c", "antolini_c"], {"ipcw": D["positive"]}, "one censoring curve"),
        (["brier_score"], {"ipcw": FIXED_GRID / 2}, "not the censoring curve"),
        (["uno_c", "brier_score", "evaluate"], {"cause": 0}, "`cause` must be a positive"),
        (["concordance_loss", "auc_loss"], {"surrogate": "hinge"}, "`surrogate` must be one of"),
        (["estimate", "compare", "bootstrap", "evaluate"], {"level": 95}, "`level`"),
        (["uno_c", "cox_loss"], {"strata": ["a", None] * 20}, "`strata` has NaN or missing"),
    ],
)
def test_bad_options_are_named(names, options, pattern):
    for name in names:
        with pytest.raises(ValueError, match=pattern):
            CALLS[name](D, **options)


def test_limits_are_refused_at_once():
    many, key = np.broadcast_to(np.float32(1), 100_000_001), jax.random.key(0)
    with pytest.raises(ValueError, match="limit is 100,000,000"):
        js.harrell_c(many, many, many)
    with pytest.raises(ValueError, match="replicates x rows"):
        js.bootstrap_weights(key, 10**6, 10**4)
    with pytest.raises(ValueError, match="10,000,000 replicates"):
        js.bootstrap(js.harrell_c, D["risk"], D["time"], D["event"], key=key, replicates=10**8)
