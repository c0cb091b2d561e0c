"""What a container knows is kept: its rows' labels, categories, digits, nulls and time zone."""

from decimal import Decimal
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr

import jaxsurv as js
from jaxsurv._inputs.containers import is_zoned, read_all, row_index
from jaxsurv._inputs.gate import Gate
from tests.catalogue import CALLS, COLUMNS, EVERYTHING, clean, reads
from tests.data import HORIZONS, assert_close

D = clean()
ROWS = D["risk"], D["time"], D["event"]
IDS, CODES = np.arange(40)[::-1] * 3, np.arange(40) % 3
OUTCOME, SQUARE = ([3.0, 10, 20], [1, 1, 0]), np.array([[5, 6, 7], [3, 4, 6], [1, 2, 3]]) / 10


def labelled(x, ids=IDS, horizons=HORIZONS):
    return xr.DataArray(x, [("patient", ids), ("horizon", horizons)][: x.ndim])


def as_table(x):
    return pa.table(list(x.reshape(40, -1).T), names=list("abc")[: x.size // 40])


@pytest.mark.parametrize("name", CALLS)
def test_data_arrays_and_arrow_tables_are_ordinary(name):
    expected = CALLS[name](D)
    for container in labelled, xr.DataArray, as_table:
        assert_close(CALLS[name](D | {x: container(D[x]) for x in COLUMNS}), expected)


@pytest.mark.parametrize("name", EVERYTHING)
def test_coordinates_and_nulls_are_checked(name):
    d = D | {x: labelled(D[x]) for x in COLUMNS}
    for column in reads(name) & set(COLUMNS):
        with pytest.raises(ValueError, match="different indexes"):
            where = pd.Series(True, IDS)
            EVERYTHING[name](d | {column: labelled(D[column], IDS[::-1])}, where=where)
        with pytest.raises(ValueError, match=r"missing values.* 1 of 40 rows"):
            nulls = pa.array(np.arange(40), mask=np.arange(40) == 3)
            EVERYTHING[name](D | {column: as_table(D[column]).take(nulls)})
    if "probability" in reads(name):
        with pytest.raises(ValueError, match="labelled 1, 2, 4"):
            EVERYTHING[name](d | {"probability": labelled(D["probability"], IDS, [1, 2, 4])})


def test_times_in_any_coordinate_of_the_columns():
    days = pd.to_timedelta(HORIZONS, unit="D")
    for coords in {"k": days}, {"time": ("k", HORIZONS)}:
        given = xr.DataArray(SQUARE, coords, ("row", "k"))
        assert_close(js.PredictedCurves.from_incidence(given, days).incidence, SQUARE)
        with pytest.raises(ValueError, match="are labelled 4"):
            js.PredictedCurves.from_incidence(given, days[:1].append(days[1:] * 2))


@pytest.mark.parametrize(
    ("dims", "coords", "column"),
    [
        (("id", "k"), {}, lambda x: xr.DataArray(x, dims="id")),
        (("id", "k"), {}, lambda x: pd.Series(x).rename_axis("id")),
        (("id", "horizon"), {}, list),
        (("id", "k"), {"k": HORIZONS}, list),
        (("id", "k"), {"k": HORIZONS, "id": list("abc")}, list),
        (("id", "k"), {"id": list("abc")}, lambda x: pd.Series(x, list("abc"))),
    ],
)
def test_a_transposed_square(dims, coords, column):
    given, rest = xr.DataArray(SQUARE, coords, dims), (*map(column, OUTCOME), HORIZONS)
    assert_close(js.brier_score(given, *rest), js.brier_score(SQUARE, *OUTCOME, HORIZONS))
    with pytest.raises(ValueError, match="`probability` looks transposed"):
        js.brier_score(given.T, *rest)


def test_default_dimension_names_mean_nothing():
    found = js.brier_score(xr.DataArray(SQUARE.T).T, *map(xr.DataArray, OUTCOME), HORIZONS)
    assert_close(found, js.brier_score(SQUARE, *OUTCOME, HORIZONS))


def test_the_index_of_rows():
    series = pd.Series(D["time"], IDS)
    for given in series, series.to_frame(), series.to_xarray(), labelled(D["probability"]):
        for index in row_index(given), Gate("time", given, None, None).index:
            assert isinstance(index, pd.Index) and index.tolist() == IDS.tolist()
    assert row_index(SimpleNamespace(index=series.index)) is series.index
    for given in [1], np.ones(1), pl.Series([1]), xr.DataArray([1], dims="index"):
        assert row_index(given) is None and Gate("time", given, None, None).index is None


LEVELS = ["low", "mid", "high"]
GRADE = pd.Series(pd.Categorical.from_codes(2 - CODES, LEVELS, ordered=True))
DICTIONARY, ENUM = pa.array(GRADE), pl.Series(GRADE.tolist(), dtype=pl.Enum(["none", *LEVELS]))
CATEGORIES = {
    "pandas table": GRADE.to_frame(),
    "pandas on Arrow": pd.Series(pd.arrays.ArrowExtensionArray(DICTIONARY)),
    "polars": ENUM,
    "polars table": ENUM.to_frame(),
    "Arrow": DICTIONARY,
    "Arrow chunks": pa.chunked_array([DICTIONARY[:1], DICTIONARY[1:]]),
    "Arrow table": pa.table({"grade": DICTIONARY}),
    "Arrow batch": pa.record_batch({"grade": DICTIONARY}),
    "xarray": xr.DataArray(GRADE.array),
}


@pytest.mark.parametrize("kind", CATEGORIES)
def test_categories_keep_their_order(kind):
    codes, named = Gate("time", D["time"], None, None).named_groups("by", CATEGORIES[kind])
    assert [label for label, _ in named] == LEVELS
    for label, code in named:
        assert ((codes == code) == (label == GRADE)).all()


def test_a_null_category_may_be_left_out():
    gate = Gate("time", [1, 2, 3], None, [True, False, True])
    grade = pd.Series(pd.Categorical(["high", None, "low"], LEVELS, ordered=True))
    for given in (
        grade.to_frame(),
        pa.array(grade),
        pl.Series(["high", None, "low"], dtype=ENUM.dtype),
    ):
        assert [label for label, _ in gate.named_groups("by", given)[1]] == ["low", "high"]


LONG = {
    "19 digits": [Decimal(10**18 + k) for k in range(3)],
    "36 digits": [Decimal(10**35 + k) for k in range(3)],
    "fractions": [Decimal(f"0.1{k:022}") for k in range(3)],
    "short and long": [Decimal(9), Decimal(10**19), Decimal(10**19 + 1)],
    "past 64 bits": [9, 2**70, 2**70 + 1],
    "either side of 63 bits": [-1, 2**63, 2**63 + 1],
    "with floats": [0.5, 2**60, 2**60 + 1],
    "NumPy's with floats": [np.float32(0.5), np.int64(2**60), np.int64(2**60 + 1)],
}


@pytest.mark.parametrize("kind", LONG)
def test_long_labels_stay_apart(kind):
    def results(labels):
        return (
            js.harrell_c(*ROWS, strata=labels),
            js.logrank(labels, *ROWS[1:])[0],
            js.breslow(*ROWS, strata=labels).event_probability(D["risk"], 4, strata=labels),
            js.horizon_ipcw(*ROWS[1:], 4, censoring=js.Censoring(strata=labels)),
            js.Accumulator(40).add(*ROWS, strata=labels).compute(js.harrell_c),
        )

    labels, expected = [LONG[kind][k] for k in CODES], results(CODES)
    forms = [labels, pd.Series(labels, dtype=object)]
    if isinstance(labels[0], Decimal):
        arrow = pa.array(labels)
        forms += [arrow, pa.table({"id": arrow}), pl.from_arrow(arrow)]
        forms += [pd.Series(pd.arrays.ArrowExtensionArray(arrow)), forms[1].astype("category")]
    elif kind == "past 64 bits":
        forms.append(pl.Series(labels, dtype=pl.Int128))
    for given in forms:
        assert_close(results(given), expected)
        named = Gate("time", D["time"], None, None).named_groups("by", given)[1]
        assert [float(label) for label, _ in named] == [float(x) for x in LONG[kind]]
    rows = js.Accumulator(40)
    for k, label in enumerate(labels):  # Alone, each label takes the narrowest type that it fits.
        rows = rows.add(*(x[k : k + 1] for x in ROWS), strata=[label])
    assert_close(rows.compute(js.harrell_c), expected[0])
    baseline = js.breslow(*ROWS, strata=labels)
    for k in range(3):
        found = baseline.event_probability(D["risk"][k : k + 1], 4, strata=[labels[k]])
        assert_close(found, expected[2][k])


@pytest.mark.parametrize("start", [10**13, 10**18])
def test_long_labels_are_named_in_full(start):
    labels = [Decimal(start + k) for k in range(3)]
    named = Gate("time", [1, 2, 3], None, None).named_groups("by", labels)[1]
    assert [str(label) for label, _ in named] == list(map(str, labels))


def test_long_decimals_are_still_numbers():
    risk, time = ([Decimal(x) / 3 for x in D[name]] for name in ("risk", "time"))
    assert js.harrell_c(risk, time, D["event"]) == js.harrell_c(*ROWS)
    found, expected = (
        js.horizon_ipcw(*ROWS[1:], 4, censoring=js.Censoring(covariates=x))
        for x in (risk, D["risk"])
    )
    assert_close(found, expected)


TABLES = {
    "pandas": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    "nullable": lambda table: table.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get),
    "polars": pl.from_arrow,
    "Arrow": lambda table: table,
    "Arrow batch": lambda table: table.to_batches()[0],
}


@pytest.mark.parametrize("width", [1, 2])
@pytest.mark.parametrize("kind", TABLES)
def test_a_table_is_read_as_its_columns_are(kind, width):
    columns = [
        pa.array([2**60, None, 2**60 + 1]),
        pa.array([True, None, False]),
        pa.array(["b", None, "a"]),
        pa.array(["b", None, "a"]).dictionary_encode(),
        pa.array([1, None, 2], pa.duration("us")),
        pa.array([1, None, 2], pa.timestamp("us", "Asia/Tokyo")),
    ]
    for column in columns:
        table = TABLES[kind](pa.table(dict.fromkeys("ab"[:width], column)))
        (values, missing), expected = read_all("x", table), read_all("x", column)[0]
        assert missing.tolist() == [[False] * width, [True] * width, [False] * width]
        assert (values[::2] == expected[::2, None]).all()
        assert values.dtype.kind == expected.dtype.kind
        assert is_zoned(values.dtype) == pa.types.is_timestamp(column.type)


@pytest.mark.parametrize("kind", TABLES)
def test_a_null_in_a_table_may_be_left_out(kind):
    kept = np.arange(40) != 3
    strata = TABLES[kind](pa.table({"site": pa.array(CODES + 2**60, mask=~kept)}))
    found = js.harrell_c(*ROWS, strata=strata, where=kept)
    assert found == js.harrell_c(*ROWS, strata=CODES, where=kept)


def test_a_table_may_repeat_a_horizon():
    values, horizons = D["probability"][:, [0, 1, 0]], HORIZONS[[0, 1, 0]]
    found = js.brier_score(pd.DataFrame(values, columns=horizons), *ROWS[1:], horizons)
    assert_close(found, js.brier_score(values, *ROWS[1:], horizons))
