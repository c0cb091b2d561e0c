"""The metrics that every report has. Adding one takes an entry here."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import jax
import numpy as np
from jax import Array

from jaxsurv._core.statistic import Statistic
from jaxsurv._engine.ratios import defined, divide
from jaxsurv._inference.influence import Linear
from jaxsurv._metrics.auc import Auc
from jaxsurv._metrics.brier import Brier
from jaxsurv._metrics.calibration import ObservedOverExpected
from jaxsurv._metrics.concordance import Concordance
from jaxsurv._metrics.scaled_brier import ScaledBrier
from jaxsurv._report.estimates import Table
from jaxsurv._report.sample import Sample
from jaxsurv._report.study import OldStudy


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
CONCORDANCES = "harrell_c", "uno_c", "antolini_c"
_FURTHER = {
    "scaled_brier": "Scaled Brier",
    "antolini_c": "Antolini's C",
    "integrated_brier": "Integrated Brier",
    "integrated_log_loss": "Integrated log loss",
    "calibration_slope": "Calibration slope",
    "ici": "ICI",
    "e50": "E50",
    "e90": "E90",
    "net_benefit": "Net benefit",
}


def title(name: str) -> str:
    return ({section.name: section.title for section in SECTIONS} | _FURTHER)[name]


@jax.jit
def _gain(own: Linear, null: Linear) -> Linear:
    """`ScaledBrier` from two Brier scores, which spares a first call one more program."""
    ratio = defined(divide(own.value, null.value), null.value > 0)
    terms = (ratio * null.terms - own.terms) / null.value
    return own._replace(value=1 - ratio, terms=terms, step=own.step * np.nan)


def tables(
    sample: Sample, study: OldStudy, of_pairs: OldStudy, null: np.ndarray, *, uno: bool
) -> Iterator[Table]:
    """Every section at every horizon.

    Args:
        of_pairs: The study for sections that read scores, which keeps pairs within strata.
        null: (H,) the cohort's own risks.
        uno: Whether there are weights for Uno's C.
    """
    models, competing = sample.models, sample.cohort.case is not None
    null_name = models.unused("Aalen-Johansen" if competing else "Kaplan-Meier")
    layouts: dict[tuple[type, str], Statistic[Array]] = {}  # Sections may share a statistic.

    def statistic(section: Section, model: str, k: int) -> Statistic[Array]:
        if section.reads == "probabilities":
            own = models.probabilities.get(model)
            column = np.full((study.n, 1), null[k]) if own is None else own[:, k : k + 1]
            return study.prepare(section.statistic(column))
        key = section.statistic, model
        if key not in layouts or model not in models.scores:
            layouts[key] = of_pairs.prepare(section.statistic(sample.ranks_at(model, k)[1]))
        return layouts[key]

    for section in SECTIONS:
        by_horizon, ranks = section.statistic.by_horizon is True, section.reads == "scores"
        names = (
            (models.names if by_horizon else [*models.scores]) if ranks else [*models.probabilities]
        )
        if not names or (competing and not section.ipcw) or (section.name == "uno_c" and not uno):
            continue
        extra, own = [null_name] * section.null, of_pairs if ranks else study
        scaled = []
        for k, horizon in enumerate(sample.horizons if by_horizon else [None]):
            parts = {
                model: own.linear(statistic(section, model, k), own.fits[k], ipcw=section.ipcw)
                for model in names + extra
            }
            bases = extra + names[:1] if section.paired else []
            yield Table(section.name, horizon, section.statistic.limits, parts, bases)
            if section.name == "brier":
                gains = {model: _gain(parts[model], parts[null_name]) for model in names}
                scaled.append(Table("scaled_brier", horizon, ScaledBrier.limits, gains, names[:1]))
        yield from scaled
