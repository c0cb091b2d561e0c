"""The `ipcw` argument as a `Weighting`. Given weights are read only where they contribute."""

import jax.numpy as jnp
import numpy as np

from jaxsurv._core.weighting import Absent, Fixed, Weighting
from jaxsurv._engine.arrays import Column, is_float, on_host, to_float, xp
from jaxsurv._inputs import mistakes
from jaxsurv._inputs.censoring import Censoring, fitted
from jaxsurv._inputs.containers import ArrayLike, fetch
from jaxsurv._inputs.outcomes import Outcomes
from jaxsurv._inputs.scores import per_horizon
from jaxsurv._inputs.times import show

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


def _listed(times: Column | np.generic) -> str:
    return ", ".join(map(show, np.ravel(times))) if times.dtype.kind in "mM" else str(times)


def _advice_on_tau(gate: Outcomes, bad: Column) -> str:
    return f"Any `tau` up to {_listed(np.asarray(gate.time)[np.asarray(bad)].min())} would work."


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
        f"These horizons would work: {_listed(working)}."
        if working.size
        else "Try earlier horizons."
    )
    gate.forbid(
        ~(known | past),
        _UNUSABLE,
        lambda: f"That affects horizons {_listed(horizons.reshape(-1)[~known])}. {advice}",
    )
    return Fixed(values, None if known.all() else known)
