"""The metrics in a report. Adding one takes an entry here."""

from typing import Literal, NamedTuple

from jax import Array

from jaxsurv._core.statistic import Statistic
from jaxsurv._metrics.auc import Auc
from jaxsurv._metrics.brier import Brier
from jaxsurv._metrics.calibration import ObservedOverExpected
from jaxsurv._metrics.concordance import Concordance


class Section(NamedTuple):
    """One metric, with an interval for each model and paired tests between them.

    Attributes:
        name: Its name in `Report.rows`.
        statistic: It is made from a model's `Scores`, or its (n, 1) probabilities at a horizon.
        reads: Which of those two.
        ipcw: Whether it is weighted for censoring. If not, it is left out under competing risks.
        null: Whether models are also compared with giving everyone the cohort's own risk.
        paired: Whether the models' differences are tested.
    """

    name: str
    title: str
    statistic: type[Statistic[Array]]
    reads: Literal["scores", "probabilities"]
    ipcw: bool = True
    null: bool = False
    paired: bool = True


SECTIONS = [
    Section("harrell_c", "Harrell's C", Concordance, "scores", ipcw=False),
    Section("uno_c", "Uno's C", Concordance, "scores"),
    Section("auc", "AUC", Auc, "scores"),
    Section("brier", "Brier", Brier, "probabilities", null=True),
    # Both models share what is observed, so any two would differ with certainty.
    Section(
        "calibration_ratio",
        "Observed/expected",
        ObservedOverExpected,
        "probabilities",
        paired=False,
    ),
]
CONCORDANCES = [section.name for section in SECTIONS if section.statistic is Concordance]


_TITLES = {
    "antolini_c": "Antolini's C",
    "scaled_brier": "Scaled Brier",
    "integrated_brier": "Integrated Brier",
    "integrated_log_loss": "Integrated log loss",
    "calibration_slope": "Calibration slope",
    "ici": "ICI",
    "e50": "E50",
    "e90": "E90",
    "net_benefit": "Net benefit",
}


def title(name: str) -> str:
    return ({section.name: section.title for section in SECTIONS} | _TITLES)[name]
