"""The evaluator: a metric's value, its influence and its resamples, for any statistic."""
