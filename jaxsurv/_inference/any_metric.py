"""Any metric on given data, as plans that inference can run under other case weights."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax.numpy as jnp
from jax import Array

from jaxsurv._core.node import static
from jaxsurv._core.statistic import Statistic, Weighted
from jaxsurv._inputs.containers import ArrayLike
from jaxsurv._inputs.gate import Gate
from jaxsurv._inputs.plan import Plan, planner_of

T = TypeVar("T")
Metric = Callable[..., Array]


class _UsersMetric(Statistic[Array]):
    of_weights: Callable[[Array], Array] = static()

    def compute(self, cohort: Weighted) -> Array:
        return jnp.asarray(self.of_weights(cohort.counts))


def _users_plan(metric: Metric, args: Sequence[Any], options: dict[str, Any]) -> Plan[Array]:
    if not callable(metric):
        raise ValueError("`metric` must be a function, such as `harrell_c`.")
    options = {**getattr(metric, "keywords", {}), **options}
    gate = Gate("time", args[1], options.pop("weights", None), options.get("where"))
    gate.check_index("time", args[1])
    return Plan(gate, _UsersMetric(lambda weights: metric(*args, weights=weights, **options)))


class Estimand:
    """One metric of one model; or of two, for the second's value minus the first's.

    Attributes:
        plans: One for each model.
        is_ours: Whether the metric is the library's. Its input is then checked and sorted once, and
            its compiled code is shared. Any other function is simply called.
        size: The number of rows to pad the plans to.
    """

    def __init__(
        self,
        metric: Metric,
        risks: Sequence[ArrayLike | None],
        rest: Sequence[Any],
        options: dict[str, Any],
    ):
        planner = planner_of(metric)
        self.is_ours = planner is not None
        self.plans = [
            planner(risk, *rest, **options)
            if planner
            else _users_plan(metric, (risk, *rest), options)
            for risk in risks
        ]
        self.gate = self.plans[0].gate
        self.size = min(plan.shared_size() for plan in self.plans) if planner else self.gate.n
        for name, risk in zip(("risk_a", "risk_b"), risks if len(risks) > 1 else (), strict=False):
            self.gate.check_index(name, risk)

    def finish(self, result: T) -> T:
        """NaN unless every traced check has passed."""
        for plan in self.plans:
            result = plan.gate.finish(result)
        return result
