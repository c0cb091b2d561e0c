"""Prints the seconds that a first call takes, from after the imports."""

import sys
from time import perf_counter

import numpy as np

import jaxsurv as js

time, event, risk = np.loadtxt(sys.argv[1], delimiter=",", skiprows=1, usecols=range(3)).T
options = {"horizons": [2, 5, 8]} if "auc" in sys.argv[2] else {"tau": 10.5}
start = perf_counter()
getattr(js, sys.argv[2])(risk, time, event, **options).block_until_ready()
print(perf_counter() - start)
