import matplotlib.pyplot as plt
import pytest

import jaxsurv as js
from tests.data import HORIZONS, cohort

d = cohort(200)
NAME = r"_<b>net</b> $\oops$"
OUTCOME = d.time, d.event, HORIZONS


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def report():
    chances = {NAME: d.probability**2, "cox": d.probability}
    return js.evaluate({"cox": d.risk, NAME: d.other}, *OUTCOME, tau=15, probabilities=chances)
