"""The `censoring` and `ipcw` arguments as a `Weighting`, and why weights could not be had.

Given weights are checked only where they contribute to the result.
"""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxsurv._core.censoring_models import Modelled
from jaxsurv._core.statistic import Weighted
from jaxsurv._core.truncation import Truncated, TruncatedByGroup
from jaxsurv._core.weighting import Absent, ByGroup, Fitted, Fixed, Weighting
from jaxsurv._engine.arrays import Column, is_float, on_host, to_float, widened, xp
from jaxsurv._engine.memory import remembered
from jaxsurv._inputs import mistakes
from jaxsurv._inputs.containers import ArrayLike, at_hand, fetch, in_narwhals
from jaxsurv._inputs.outcomes import Outcomes
from jaxsurv._inputs.places import numbers
from jaxsurv._inputs.scores import per_horizon
from jaxsurv._inputs.times import show

MAX_COVARIATES = 200
MAX_PAIRED_GROUPS = 1000
NOT_SUBJECTS = (
    "`censoring` cannot go with start-stop rows, as it counts each `entry` as a new subject. "
    "Score each group by itself, with `where=` or `evaluate(by=)`."
)


@jax.tree_util.register_pytree_node_class
@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Censoring:
    """What censoring depends on. Pass it as `censoring=` to any function that fits G.

    The model is fitted in each call, with that call's `weights` and `where`. So standard errors
    and resamples allow for its fitting.

    Attributes:
        strata: (n,) labels, such as centres. Each group has its own Kaplan-Meier curve G.
            With `entry`, each may also enter in its own way, and every row must be a subject.
        covariates: (n,) or (n, p) numbers, or a table that may also hold dates and categories, for
            a Cox model of censoring. With `strata` too, each group has its own baseline.
            Redundant columns do no harm.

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


def _check_width(count: int) -> None:
    if not 0 < count <= MAX_COVARIATES:
        raise ValueError(
            f"`covariates` has {count:,} columns, counting one for each category, and needs 1 to "
            f"{MAX_COVARIATES}. Give many groups as `Censoring(strata=)`."
        )


def _as_numbers(gate: Outcomes, given: ArrayLike) -> Column:
    """(n, p) numbers. Categories get a column each, and dates become days."""
    table: Any = in_narwhals(given) if hasattr(given, "columns") else None
    if table is not None:
        _check_width(len(table.columns))
        return np.hstack([_as_numbers(gate, x.to_native()) for x in table.iter_columns()])
    values = gate.column("covariates", given, "label", wide=True, least=True)
    if values.dtype.kind in "USTO" or hasattr(getattr(given, "dtype", None), "categories"):
        distinct, codes = np.unique(
            np.asarray(gate.labels("covariates", given)), return_inverse=True
        )
        _check_width(max(len(distinct), 1))
        return np.eye(max(len(distinct), 1))[codes]
    return numbers(widened(values[:, None] if values.ndim == 1 else values))


@remembered
def _covariates(gate: Outcomes, given: ArrayLike) -> Column:
    """(n, p) floats. On the host they are scaled at their own precision first."""
    values = _as_numbers(gate, given)
    _check_width(values.shape[1])
    gate.forbid_rows(xp.isinf(values), "`covariates` must be finite.")
    if on_host(values) and gate.n:
        values = values - values[np.argmax(gate.live) if on_host(gate.live) else 0]
        values /= np.maximum(abs(values).max(0), np.finfo(values.dtype).tiny)
    return to_float(values)


def check_known(gate: Outcomes, weighting: Weighting, cohort: Weighted, *, pairs: bool) -> None:
    """Raises the cause, if fitted weights are unknown at the cohort's horizons or for its pairs."""
    if (limit := cohort.ipcw.limit) is None or (not pairs and cohort.cuts is None):
        return
    cohort = cohort.replace(cuts=None) if pairs else cohort
    unknown = ~cohort.ipcw.up_to(limit, cohort, cohort.weights).known  # type: ignore[operator]

    def advice() -> str:
        time = show(np.asarray(gate.times.ascending)[int(limit)])
        return f"That happens at time {time}. Use an earlier {'`tau`' if pairs else 'horizon'}"

    if cohort.ipcw.cut_short is not None:
        gate.forbid(
            unknown & cohort.ipcw.cut_short,
            "Follow-up ends too early in a group of `censoring`: nobody there is left at risk to "
            "stand for those who were censored.",
            lambda: f"{advice()}, or merge groups.",
        )
    if isinstance(weighting, Modelled):
        gate.forbid(
            unknown,
            "The Cox model for censoring has no maximum: a covariate tells for certain who is "
            "censored first, so nobody is left to stand for them.",
            lambda: f"{advice()}, or leave that covariate out.",
        )
        return
    among = " in a group of `censoring`" * isinstance(weighting, ByGroup)
    gate.forbid(
        unknown,
        f"The risk set is empty{among} before later rows enter, so survival after that is unknown.",
        lambda: (
            f"{advice()}; or start at a later s, with `entry=np.maximum(entry, s), where=time > s`."
        ),
    )
    if not pairs and (known := cohort.ipcw.known) is not None:
        gate.forbid(
            ~known, f"The risk set is empty at a horizon{among}: every `entry` is after it."
        )


def check_for_pairs(weighting: Weighting) -> None:
    if not isinstance(weighting, ByGroup):
        return
    if isinstance(weighting, Modelled) and weighting.covariates is not None:
        raise ValueError(
            "Uno's C cannot take `Censoring(covariates=)`: each pair would need a weight of its "
            "own, at quadratic cost. Cut the covariates into `Censoring(strata=)`, or use the AUC."
        )
    count = np.count_nonzero(np.bincount(weighting.group)) if at_hand(weighting.group) else 0  # type: ignore[arg-type]
    if count > MAX_PAIRED_GROUPS:
        raise ValueError(
            f"Uno's C takes one pass for each group of `censoring`, and there are {count:,}. The "
            f"limit is {MAX_PAIRED_GROUPS:,}: merge groups whose follow-up is alike."
        )


def fitted(
    gate: Outcomes,
    model: Censoring | None,
    *,
    pairs: bool = False,
    for_later_use: bool = False,
) -> Weighting:
    """The weights to fit in this call. `pairs` says that they are for a concordance."""
    if not isinstance(model, Censoring | None):
        raise ValueError(
            "`censoring` must be a `Censoring`, such as `Censoring(strata=site)`, but is a "
            f"{type(model).__name__}."
        )
    if model is None or (model.strata is None and model.covariates is None):
        return Fitted() if gate.cohort.entry is None else Truncated(gate.open_entry)
    weighting: Weighting
    group = gate.base.labels("Censoring.strata", model.strata)
    if gate.cohort.entry is None:
        covariates = None if model.covariates is None else _covariates(gate.base, model.covariates)
        weighting = Modelled(group, covariates, for_later_use=for_later_use)
    elif model.covariates is not None:
        raise ValueError(
            "`Censoring(covariates=)` cannot go with `entry`: late entry hides how many subjects "
            "have each value. Cut the covariates into `Censoring(strata=)`."
        )
    elif mistakes.look_start_stop(gate.cohort, gate.open_entry):
        raise ValueError(f"{NOT_SUBJECTS} If these are subjects, add a little to `entry`.")
    else:
        weighting = TruncatedByGroup(group, gate.open_entry, for_later_use=for_later_use)
    if pairs:
        check_for_pairs(weighting)
    return weighting


_UNUSABLE = (
    "`ipcw` is infinite, unknown or negative where it is needed: the censoring curve may have "
    "reached zero, or been read past its follow-up."
)


def _read_ipcw(gate: Outcomes, given: ArrayLike) -> tuple[Column, Column | None, Column | None]:
    """The weights with zeros for the unusable ones; which those are, if any; and which are NaN."""
    values, missing = gate.unchecked("ipcw", given, wide=True)
    if values.dtype.kind not in "iu" and not is_float(values):
        raise ValueError(f"`ipcw` must hold numbers, but its dtype is {values.dtype}.")
    values = to_float(values)
    unusable = (values < 0) | (values == np.inf)
    unusable = unusable if missing is None else unusable | missing
    if on_host(unusable) and not unusable.any():
        return values, None, None
    return xp.where(unusable, 0, values), unusable, missing


def _last_rank(gate: Outcomes, rank: Column, among: Column) -> Column:
    """For each row, the highest rank among some rows of its stratum; -1 if there are none."""
    rank, stratum = xp.where(among, rank, -1), gate.cohort.stratum
    if stratum is None:
        return rank.max()
    return fetch(jnp.full(gate.n, -1).at[stratum].max(rank)[stratum])


def _check_alone(model: Censoring | None) -> None:
    if model is not None:
        raise ValueError("Give either fixed `ipcw` or a model of `censoring` to fit, not both.")


def pair_censoring(
    gate: Outcomes, given: ArrayLike | None, model: Censoring | None = None, *, fit: bool
) -> Weighting:
    """For a concordance. If no weights are given, `fit` says whether to fit them or do without."""
    if given is None:
        return fitted(gate, model, pairs=True) if fit else Absent()
    _check_alone(model)
    values, unusable, _ = _read_ipcw(gate, given)
    if values.shape[1:] not in ((), (1,)):
        raise ValueError(
            f"`ipcw` must be the (n,) vector from `ipcw()`, not of shape {values.shape}: weights "
            "by horizon or by covariates cannot weigh a pair."
        )
    if unusable is not None:
        # A weight is needed only by a row that is in some pair: an event that someone outlasts,
        # or with competing risks, a case and an earlier event of another cause.
        cohort, live, rank = gate.cohort, gate.live, gate.rank
        leads = live & cohort.leads
        needed = leads & (rank < _last_rank(gate, rank, live))
        if cohort.competing is not None:
            others = live & cohort.competing
            needed |= leads & (gate.n - rank <= _last_rank(gate, gate.n - rank, others))
            needed |= others & (rank <= _last_rank(gate, rank, leads))
        bad = needed & unusable.reshape(-1)
        gate.forbid(bad, _UNUSABLE, lambda: _advice_on_tau(gate, bad))
    if gate.cohort.entry is None:  # Weights for delayed entry fall as rows enter.
        mistakes.uneven_ipcw(gate.cohort, values.reshape(-1))
    return Fixed(values.reshape(-1))


def _in_words(times: Column | np.generic) -> str:
    return ", ".join(map(show, np.ravel(times))) if times.dtype.kind in "mM" else str(times)


def _advice_on_tau(gate: Outcomes, bad: Column) -> str:
    return f"Any `tau` up to {_in_words(np.asarray(gate.time)[np.asarray(bad)].min())} would work."


def horizon_censoring(
    gate: Outcomes,
    given: ArrayLike | None,
    model: Censoring | None = None,
    *,
    paired: bool = False,
    fit: bool = True,
) -> Weighting:
    """The same for a metric at horizons.

    Args:
        paired: Whether the metric compares cases with controls. Without competing risks it can
            then take (n,) weights, since one weight for all controls cancels.
    """
    if given is None:
        return fitted(gate, model) if fit else Absent()
    _check_alone(model)
    values, unusable, missing = _read_ipcw(gate, given)
    cohort, horizons = gate.cohort, gate.horizons
    vector = values.ndim == 1 or values.shape[1] == 1 < horizons.size
    if vector and not (paired and cohort.case is None and cohort.stratum is None):
        raise ValueError(
            f"`ipcw` must have the (n, H) form from `horizon_ipcw()`, "
            f"here {(gate.n, horizons.size)}, not {values.shape}: the controls need weights too."
        )
    values = (
        values.reshape(-1) if vector else per_horizon("ipcw", values, horizons.size, shared=False)
    )
    if unusable is None and paired:
        return Fixed(values)
    # The weights that are needed: (n, H) for the events by each horizon and the rows beyond it.
    live, by = gate.live[:, None], gate.rank[:, None] < gate.closed_cuts()[None]
    events, beyond = live & by & cohort.event[:, None], live & ~by
    if cohort.entered is not None:
        beyond = beyond & cohort.entered
    needed = events if vector else events | beyond
    if paired:
        cases = events & cohort.scored[:, None]
        needed &= (cases.any(0) & (beyond | events & ~cases).any(0)).reshape(1, -1)
    elif cohort.entry is None:
        gate.forbid(
            (needed & (values > 0) & (values < 0.999)).any() & ~(needed & (values > 1)).any(),
            "`ipcw` is at most 1 throughout. It takes 1 / G, not the censoring curve G.",
        )
    if unusable is None:
        return Fixed(values)
    unusable = unusable.reshape(gate.n, -1)
    known = fetch(~(needed & unusable).any(0))
    if not on_host(known, horizons):
        return Fixed(values, known)
    # `horizon_ipcw` marks a horizon past all follow-up. As with fitted weights, it is only NaN.
    past = not vector and missing is not None and (missing.reshape(gate.n, -1) | ~live).all(0)
    working = horizons.reshape(-1)[known]
    advice = (
        f"These horizons would work: {_in_words(working)}."
        if working.size
        else "Try earlier horizons."
    )
    gate.forbid(
        ~(known | past),
        _UNUSABLE,
        lambda: f"That affects horizons {_in_words(horizons.reshape(-1)[~known])}. {advice}",
    )
    return Fixed(values, None if known.all() else known)
