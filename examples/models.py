"""Two small models in plain JAX."""

import jax
import jax.numpy as jnp

import jaxsurv as js


def init_network(key, inputs, hidden=16):
    first, second = jax.random.split(key)
    return {
        "hidden": jax.random.normal(first, (inputs, hidden)) / inputs**0.5,
        "bias": jnp.zeros((1, hidden)),
        "output": jax.random.normal(second, (hidden,)) / hidden,
    }


def network(params, x):
    return jnp.tanh(x @ params["hidden"] + params["bias"]) @ params["output"]


@jax.jit
def fit_cox(x, time, event, weights=None):
    """A Cox model's coefficients, by Newton's method. The covariates should be standardised."""

    def gradient(beta):
        found = jax.grad(lambda b: js.cox_loss(x @ b, time, event, weights=weights))(beta)
        return found, found

    def newton(_, beta):
        hessian, slope = jax.jacfwd(gradient, has_aux=True)(beta)
        return beta - jnp.linalg.solve(hessian, slope)

    return jax.lax.fori_loop(0, 8, newton, jnp.zeros(x.shape[1]))
