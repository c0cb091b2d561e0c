"""What a user would write without jaxsurv: plain JAX and PyTorch, with no checks."""

import functools

import jax
import jax.numpy as jnp
from jax import lax


def _pairs(leaders, time, event):
    later = (time[None] > leaders[0][:, None]) | (
        (time[None] == leaders[0][:, None]) & ~event[None]
    )
    return later & leaders[1][:, None]


def concordance_loss(risk, time, event, xp=jnp, sigmoid=jax.nn.sigmoid):
    pairs = _pairs((time, event), time, event)
    return xp.where(pairs, sigmoid(risk[None] - risk[:, None]), 0).sum() / pairs.sum()


def torch_step(risk, time, event, device):
    """A call that gives the loss and its gradient, and waits for them."""
    import torch

    risk = torch.tensor(risk, dtype=torch.float32, device=device, requires_grad=True)
    time = torch.tensor(time, dtype=torch.float32, device=device)
    event = torch.tensor(event > 0, device=device)

    def call():
        loss = concordance_loss(risk, time, event, torch, torch.sigmoid)
        gradient = torch.autograd.grad(loss, risk)[0]
        return loss.item(), gradient.cpu().numpy()

    return call


def _over_leaders(function, risk, time, event, *more):
    """Sums `function(pairs, differences, *more)` over blocks of leading rows, to fit in memory."""

    @jax.checkpoint
    def block(rows):
        return function(_pairs(rows[1:3], time, event), rows[0][:, None] - risk[None], *rows[3:])

    blocks = [x.reshape(-1, 500, *x.shape[1:]) for x in (risk, time, event, *more)]
    return [x.sum(0) for x in lax.map(block, blocks)]


def blocked_concordance_loss(risk, time, event):
    def sums(pairs, gap):
        return jnp.where(pairs, jax.nn.sigmoid(-gap), 0).sum(), pairs.sum(dtype=float)

    return jnp.divide(*_over_leaders(sums, risk, time, event))


def bootstrap_se(risk, time, event):
    """Of Harrell's C, with the replicates as the columns of a matrix product."""
    n = len(risk)
    picks = jax.random.randint(jax.random.key(0), (1000, n), 0, n)
    counts = jax.vmap(functools.partial(jnp.bincount, length=n))(picks).T.astype(float)

    def sums(pairs, gap, own):
        matrices = pairs * (jnp.sign(gap) + 1) / 2, pairs * 1.0
        return [(own * jnp.matmul(x, counts, precision="highest")).sum(0) for x in matrices]

    return jnp.divide(*_over_leaders(sums, risk, time, event, counts)).std(ddof=1)


def auc_loss(risk, time, event, horizons):
    def at(horizon):
        pairs = (event & (time <= horizon))[:, None] & (time > horizon)[None]
        return jnp.where(pairs, jax.nn.sigmoid(risk[None] - risk[:, None]), 0).sum() / pairs.sum()

    return jax.vmap(at)(horizons).mean()


def cox_loss(risk, time, event):
    """It ignores tied times."""
    order = jnp.argsort(-time)
    risk, event = risk[order], event[order]
    at_risk = jnp.log(jnp.cumsum(jnp.exp(risk - risk.max()))) + risk.max()
    return jnp.where(event, at_risk - risk, 0).sum() / event.sum()


def auc(risk, time, event, horizons):
    """It ignores tied times and scores."""
    by_time, by_risk = jnp.argsort(time), jnp.argsort(risk)
    steps = jnp.where(event[by_time], 0, jnp.log1p(-1 / jnp.arange(len(time), 0, -1)))
    inverse = jnp.exp(-jnp.cumsum(steps))[jnp.argsort(by_time)]

    def at(horizon):
        cases = jnp.where(event & (time <= horizon), inverse, 0)[by_risk]
        controls = (time > horizon)[by_risk]
        return (cases * jnp.cumsum(controls)).sum() / cases.sum() / controls.sum()

    return jax.vmap(at)(horizons)
