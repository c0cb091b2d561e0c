"""Ranking on the host, whose keys are shortened, against NumPy's own stable sort."""

import numpy as np
import pytest

from jaxsurv._engine.sort import ranking

NEAR = 1 + np.finfo(float).eps * np.arange(4)
POOLS = {
    "one value": np.array([2.5]),
    "whole floats": np.arange(1.0, 13),
    "months": np.arange(400) / 30.44,
    "signed zeros": np.array([-0.0, 0.0, -5e-324, 5e-324]),
    "neighbours": np.concatenate([NEAR, -NEAR, 1e300 * NEAR, [np.inf, -np.inf]]),
    "continuous": np.random.default_rng(0).normal(size=10**6),
    "float32": np.random.default_rng(0).normal(size=10**4).astype(np.float32),
    "float16": np.array([-65504, -1, 0, 6e-8, 65504], np.float16),
    "long double": 1 + np.finfo(np.longdouble).eps * np.arange(4),
    "int8": np.array([-128, -1, 0, 127], np.int8),
    "int64": np.array([-(2**63), 1 - 2**63, 0, 2**63 - 2, 2**63 - 1]),
    "uint64": np.array([0, 1, 2**63, 2**64 - 2, 2**64 - 1], np.uint64),
    "bool": np.array([False, True]),
    "dates": np.array([-(10**18), 0, 1, 10**18, 10**18 + 1], "datetime64[ns]"),
}


def check(found, values, last, start):
    order = start[np.lexsort((last[start], values[start]))]
    values, last = values[order], last[order]
    first = np.append(True, (values[1:] != values[:-1]) | (last[1:] != last[:-1]))
    np.testing.assert_array_equal(found.order, order)
    np.testing.assert_array_equal(found.start, np.flatnonzero(first)[first.cumsum() - 1])
    assert found.order.dtype == found.start.dtype == np.int32


@pytest.mark.parametrize("n", [1, 2, 7, 1024, 5000, 270_000])
@pytest.mark.parametrize("pool", POOLS)
def test_order_and_ties(pool, n):
    rng = np.random.default_rng(n)
    values, last = rng.choice(POOLS[pool], n), rng.random(n) < 0.5
    start, given = rng.permutation(n).astype(np.int32), values.copy()
    check(ranking(values, last=last), values, last, np.arange(n))
    check(ranking(values, start=start), values, np.zeros(n, bool), start)
    assert values.tobytes() == given.tobytes()
