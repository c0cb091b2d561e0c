"""Any metric on given data, as a function of the case weights."""

from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxsurv._engine.ratios import difference
from jaxsurv._inputs.gate import Gate
from jaxsurv._inputs.job import Job, Weighted, preparer
from jaxsurv._inputs.traced import T

Metric = Callable[..., Array]


class Subject:
    """One metric on one score; or on two, for the second's value minus the first's.

    The library's own metrics are checked and sorted here, once, and what runs on them is compiled
    once per size. Any other function is simply called.
    """

    def __init__(
        self, metric: Metric, risks: Sequence[Any], rest: Sequence[Any], options: dict[str, Any]
    ):
        prepare = preparer(metric)
        self.known = prepare is not None
        self.jobs = [
            prepare(risk, *rest, **options) if prepare else _call(metric, (risk, *rest), options)
            for risk in risks
        ]
        self.gate = self.jobs[0].gate
        for name, risk in zip(("risk_a", "risk_b"), risks if len(risks) > 1 else (), strict=False):
            self.gate.check_index(name, risk)

    def finish(self, result: T) -> T:
        """NaN unless every traced check has passed."""
        for job in self.jobs:
            result = job.gate.finish(result)
        return result


def _call(metric: Metric, args: Sequence[Any], options: dict[str, Any]) -> Job[Array]:
    if not callable(metric):
        raise ValueError("`metric` must be a function, such as `harrell_c`.")
    options = {**getattr(metric, "keywords", {}), **options}
    gate = Gate("time", args[1], options.pop("weights", None), options.get("where"))
    gate.check_index("time", args[1])
    return Job(gate, lambda: lambda weights: jnp.asarray(metric(*args, weights=weights, **options)))


def staged(tasks: Sequence[Any]) -> tuple[Weighted[Array], Array]:
    """The subject's value as a function of the case weights, and the call's own weights."""
    functions, weights = zip(*(task.staged() for task in tasks), strict=True)
    if len(functions) == 1:
        return functions[0], weights[0]
    return lambda w: difference(functions[1](w), functions[0](w)), weights[0]
