"""The `censoring` argument, and saying why fitted weights could not be had."""

import dataclasses
import functools

import jax
import numpy as np
from jax import Array

from jaxsurv._core.censoring_models import Modelled
from jaxsurv._core.statistic import Statistic, Weighted
from jaxsurv._core.truncation import Truncated
from jaxsurv._core.weighting import Fitted, Weighting
from jaxsurv._engine.arrays import Column, constant, namespace, on_host, to_float, widened
from jaxsurv._inputs.containers import ArrayLike, at_hand
from jaxsurv._inputs.outcomes import CohortGate
from jaxsurv._inputs.plan import Plan
from jaxsurv._inputs.times import show

MAX_COVARIATES = 200
MAX_PAIRED_GROUPS = 1000


@jax.tree_util.register_pytree_node_class
@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Censoring:
    """What censoring depends on. Pass it as `censoring=` to any function that fits G.

    The model is fitted in each call, with that call's `weights` and `where`. So standard errors
    and resamples allow for its fitting.

    Attributes:
        strata: (n,) labels, such as centres. Each group has its own Kaplan-Meier curve G.
        covariates: (n,) or (n, p) numbers, for a Cox model of censoring. With `strata` too, each
            group has its own baseline. Redundant columns do no harm.

    Examples:
        >>> from jaxsurv import calibration_ratio
        >>> time, event, site = [1, 2, 6, 1, 6, 6], [0, 1, 0, 1, 0, 0], list("aaabbb")
        >>> by_site = Censoring(strata=site)
        >>> print(f"{calibration_ratio([0.5] * 6, time, event, 5, censoring=by_site):.3f}")
        0.833
    """

    strata: ArrayLike | None = None
    covariates: ArrayLike | None = None

    def tree_flatten(self) -> tuple[tuple[ArrayLike | None, ...], None]:
        return (self.strata, self.covariates), None

    @classmethod
    def tree_unflatten(cls, _: None, parts: tuple[ArrayLike | None, ...]) -> "Censoring":
        return cls(strata=parts[0], covariates=parts[1])


def _covariates(gate: CohortGate, given: ArrayLike) -> Column:
    """(n, p) floats. On the host they are scaled at their own precision first."""
    values = widened(gate.column("covariates", given, wide=True, least=True)) * 1.0
    values = values[:, None] if values.ndim == 1 else values
    if not 0 < values.shape[1] <= MAX_COVARIATES:
        raise ValueError(
            f"`covariates` has {values.shape[1]:,} columns, and needs 1 to {MAX_COVARIATES}."
        )
    gate.forbid_rows(namespace(values).isinf(values), "`covariates` must be finite.")
    if on_host(values) and gate.n:
        values = values - values[np.argmax(gate.live) if on_host(gate.live) else 0]
        values /= np.maximum(abs(values).max(0), np.finfo(values.dtype).tiny)
    return to_float(values)


class _Trouble(Statistic[tuple[Array, Array]]):
    def runs_in_numpy(self, cohort: object) -> bool:
        return True

    def compute(self, cohort: Weighted) -> tuple[Array, Array]:
        assert cohort.ipcw.known is not None and cohort.ipcw.limit is not None
        return cohort.ipcw.known, cohort.ipcw.limit


def _explain(gate: CohortGate, weighting: Weighting) -> None:
    """Raises the reason why some weights are unknown, if any are."""
    if not gate.n or (at_hand(gate.live) and not gate.live.any()):
        return
    known, limit = jax.tree.map(constant, Plan(gate, _Trouble(), weighting).value())
    gate.forbid(
        limit < 0,
        "The Cox model for censoring cannot be fitted: its likelihood has no maximum. A covariate "
        "tells for certain who is censored first, or marks a group with no censoring. Leave it "
        "out, or give such groups as `Censoring(strata=)`.",
    )

    def time() -> str:
        return show(np.asarray(gate.times.ascending)[int(limit)])

    earlier = "`tau`" if gate.cohort.cuts is None else "horizon"
    if isinstance(weighting, Modelled):
        gate.forbid(
            ~known,
            "Follow-up ends too early in a group of `censoring`: nobody there is left at risk to "
            "stand for those who were censored.",
            lambda: f"That happens at time {time()}. Use a {earlier} up to then, or merge groups.",
        )
        return
    if gate.cohort.entered is not None:
        nobody = ~(gate.cohort.entered & gate.live[:, None]).any(0)
        gate.forbid(nobody, "The risk set is empty at a horizon: every `entry` is after it.")
    gate.forbid(
        ~known,
        "The risk set is empty for a time before later rows enter, so survival after that is "
        "unknown.",
        lambda: (
            f"That happens at time {time()}. Use a {earlier} before then; or start from a later "
            "time s, with `entry=np.maximum(entry, s), where=time > s`."
        ),
    )


def _check_for_pairs(model: Censoring, group: Column | None) -> None:
    if model.covariates is not None:
        raise ValueError(
            "Uno's C cannot take `Censoring(covariates=)`: each pair would need a weight of its "
            "own, at quadratic cost. Cut the covariates into `Censoring(strata=)`, or use the AUC."
        )
    if at_hand(group) and (count := np.count_nonzero(np.bincount(group))) > MAX_PAIRED_GROUPS:  # type: ignore[arg-type]
        raise ValueError(
            f"Uno's C takes one pass for each group of `censoring`, and there are {count:,}. The "
            f"limit is {MAX_PAIRED_GROUPS:,}: merge groups whose follow-up is alike."
        )


def fitted(
    gate: CohortGate,
    model: Censoring | None,
    *,
    pairs: bool = False,
    kind: type[Modelled] = Modelled,
) -> Weighting:
    """The weights to fit in this call. `pairs` says that they are for a concordance."""
    if not isinstance(model, Censoring | None):
        raise ValueError(
            "`censoring` must be a `Censoring`, such as `Censoring(strata=site)`, but is a "
            f"{type(model).__name__}."
        )
    weighting: Weighting
    if model is None or (model.strata is None and model.covariates is None):
        if gate.cohort.entry is None:
            return Fitted()
        gate.read_open_entry()
        weighting = Truncated()
    elif gate.cohort.entry is not None:
        raise ValueError(
            "`censoring` cannot go with `entry`: late entry also hides how large each group is in "
            "the population. Score each group by itself, with `where=` or `evaluate(by=)`."
        )
    else:
        group = gate.labels("Censoring.strata", model.strata)
        if pairs:
            _check_for_pairs(model, group)
        given = model.covariates
        weighting = kind(group, None if given is None else _covariates(gate, given))
    gate.explain_with(functools.partial(_explain, gate, weighting))
    return weighting
