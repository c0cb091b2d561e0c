"""A whole validation script: two models, three horizons, standard errors and paired tests."""

import sys

import numpy as np

import jaxsurv as js

time, event, a, b, *columns = np.loadtxt(sys.argv[1], delimiter=",", skiprows=1, unpack=True)
probabilities = {"a": np.transpose(columns[:3]), "b": np.transpose(columns[3:])}
print(js.evaluate({"a": a, "b": b}, time, event, [2, 5, 8], tau=10.5, probabilities=probabilities))
