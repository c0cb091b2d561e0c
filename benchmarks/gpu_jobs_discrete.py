"""Steps of the discrete-time likelihoods on an accelerator. Any (n, 20) floats serve as logits."""

import jax

import jaxsurv as js
from benchmarks.cohorts import HORIZONS
from benchmarks.gpu_jobs import GpuJob, step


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


GPU_JOBS = [*_steps("Hazard", js.hazard_loss), *_steps("PMF", js.pmf_loss)]
