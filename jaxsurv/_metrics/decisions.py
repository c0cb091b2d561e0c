"""Not written yet."""


class ThresholdMetrics: ...


def net_benefit() -> None:
    raise NotImplementedError


def threshold_metrics() -> None:
    raise NotImplementedError
