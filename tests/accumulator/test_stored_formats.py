"""Files that earlier releases wrote, with every kind of curves."""

import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

import jaxsurv as js
from tests.accumulator.test_accumulator import restored
from tests.data import assert_close
from tests.reference import pickles

STORED = Path(pickles.__file__).parent
FILES = ["format_2_first_release", "format_2_kinds", "format_3"]


def check(name, found):
    """It holds what a new one would, and goes on taking batches."""
    expected = pickles.empty(name).add(*pickles.batch(name, slice(3)))
    assert jax.tree.structure(found) == jax.tree.structure(expected)
    found, expected = (x.add(*pickles.batch(name, slice(3, 4))) for x in (found, expected))

    def read(risk, time, event):
        if name == "scores":
            return risk, time, event
        return risk.event_probability(time), risk.median(), event, risk.cause or 0

    for ours, theirs in zip(found.compute(read), expected.compute(read), strict=True):
        assert_close(ours, theirs)


@pytest.mark.parametrize("file", FILES)
def test_stored_pickles_open(file):
    found = pickle.loads((STORED / f"accumulator_{file}.pickle").read_bytes())
    assert set(found) | {"all_causes"} == set(pickles.PREDICTIONS)
    for name, rows in found.items():
        check(name, rows)


def test_an_old_pickle_opens_before_jaxsurv_is_imported():
    code = "import pickle, sys; assert pickle.load(open(sys.argv[1], 'rb'))['cox'].count == 3"
    subprocess.run(
        [sys.executable, "-c", code, STORED / f"accumulator_{FILES[0]}.pickle"], check=True
    )


@pytest.mark.parametrize("name", pickles.PREDICTIONS)
def test_a_pickle_names_nothing_private(name):
    data = pickle.dumps(pickles.empty(name).add(*pickles.batch(name, slice(3))))
    assert data.count(b"jaxsurv") == 1 and b"jaxsurv._" not in data
    check(name, pickle.loads(data))


def test_a_later_format_or_kind_is_refused():
    state = js.Accumulator(6).add(*pickles.batch("survival", slice(3))).__getstate__()
    for change, message in ({"format": 4}, "format"), ({"frame": {"kind": "new"}}, "unknown kind"):
        with pytest.raises(ValueError, match=message):
            js.Accumulator(6).__setstate__(state | change)


def test_a_checkpoint_of_the_first_release_opens(tmp_path):
    shutil.unpack_archive(STORED / "orbax_frame_v1.zip", tmp_path)
    names = "incidence", "hazards", "logits", "one_cause", "cox_strata", "rolling"
    template = {x: pickles.empty(x).allocate(*pickles.batch(x, slice(1))) for x in names}
    for name, found in restored(tmp_path / "step", template).items():
        assert np.asarray(found.count) == (2 if name == "rolling" else 3)
        check(name, found)
