"""Corrects a small Cox model's C for having been fitted to the same rows, by vmapped refits."""

import jax
from data import simulated
from models import fit_cox

import jaxsurv as js

cohort = simulated(100)


def fit(weights):
    return cohort.x @ fit_cox(*cohort, weights)


found = js.optimism(fit, js.harrell_c, cohort.time, cohort.event, key=jax.random.key(0))
print(f"Apparent C {found.apparent:.3f}, optimism {found.optimism:.3f}")
print(f"Corrected C {found.corrected:.3f}")
