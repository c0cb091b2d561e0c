"""Jobs on logits and curves for an accelerator. The (n, 20) curves also serve as logits."""

import jax

import jaxsurv as js
from benchmarks.cohorts import HORIZONS, even_grid
from benchmarks.gpu.jobs import GpuJob, step


def ranking_step(points, kind="pmf", **options):
    def loss(logits, time, event, **columns):
        curves = js.PredictedCurves.from_logits(
            logits, even_grid(points + 1)[1:], kind=kind, **options
        )
        return js.concordance_loss(curves, time, event, temperature=0.1, **options, **columns)

    return jax.value_and_grad(loss)


def _two_causes(loss):
    return jax.value_and_grad(
        lambda logits, *outcome, **options: loss(
            logits.reshape(-1, 10, 2), *outcome, HORIZONS[1::2], **options
        )
    )


def _steps(title, loss):
    plain, every = step(loss, grid=HORIZONS), "curves causes entry weights"
    return [
        GpuJob(f"{title} step", 256, plain, 20, columns="curves"),
        GpuJob(f"{title} step, causes, entry, weights", 256, _two_causes(loss), 20, columns=every),
        GpuJob(f"{title} step", 10**6, plain, 30, columns="curves"),
    ]


def _antolini_of_curves(probability, time, event):
    return js.antolini_c(
        js.PredictedCurves.from_incidence(probability, even_grid(21)[1:]), time, event
    )


def _competing_step(logits, time, event):
    return ranking_step(10, cause=1)(logits.reshape(-1, 10, 2), time, event)


CURVES = [
    *_steps("Hazard", js.hazard_loss),
    *_steps("PMF", js.pmf_loss),
    GpuJob("Ranking step, pmf logits", 256, ranking_step(20), 20, columns="curves"),
    GpuJob("Ranking step, hazard logits", 256, ranking_step(20, "hazard"), 20, columns="curves"),
    GpuJob("Ranking step, two causes", 256, _competing_step, 20, columns="curves causes"),
    GpuJob("Ranking step, pmf logits", 30_000, ranking_step(20), columns="curves"),
    GpuJob("Antolini, linear curves", 10**5, _antolini_of_curves, columns="curves"),
]
