"""Trains a PyTorch model on a jaxsurv loss. JAX finds the gradient in the model's output only."""

import functools

import jax
import numpy as np
import torch
from data import simulated

import jaxsurv as js


def for_torch(loss, **fixed):
    """`loss` as a function of tensors, which is differentiable in the first.

    Keywords that are not arrays, such as `ties="breslow"`, go in `fixed`.
    """
    step = js.checked(jax.jit(jax.value_and_grad(functools.partial(loss, **fixed))))

    def as_array(x):
        if not torch.is_tensor(x):
            return x
        return (x.float() if x.dtype == torch.bfloat16 else x).numpy(force=True)

    class Loss(torch.autograd.Function):
        @staticmethod
        def forward(context, output, args, options):
            args, options = jax.tree.map(as_array, ((output, *args), options))
            value, gradient = (torch.tensor(np.asarray(x)) for x in step(*args, **options))
            context.save_for_backward(gradient.to(output))
            return value.to(output.device)

        @staticmethod
        @torch.autograd.function.once_differentiable
        def backward(context, scale):
            return scale * context.saved_tensors[0], None, None

    return lambda output, *args, **options: Loss.apply(output, args, options)


def main():
    grid, train, test = np.linspace(0.2, 2.0, 10), simulated(2000), simulated(1000, seed=1)
    x, time, event = map(torch.from_numpy, train)
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(8, 32), torch.nn.ReLU(), torch.nn.Linear(32, 10))
    loss, optimiser = (
        for_torch(js.hazard_loss, grid=grid),
        torch.optim.Adam(model.parameters(), 0.01),
    )
    for _ in range(200):
        rows = torch.randperm(len(x))[:256]
        optimiser.zero_grad()
        loss(model(x[rows]), time[rows], event[rows]).backward()
        optimiser.step()

    # Metrics take tensors as they are.
    curves = js.PredictedCurves.from_logits(model(torch.from_numpy(test.x)), grid, kind="hazard")
    print(f"Antolini {js.antolini_c(curves, test.time, test.event):.3f}")


if __name__ == "__main__":
    main()
