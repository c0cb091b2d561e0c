"""Not written yet."""


def hazard_loss() -> None:
    raise NotImplementedError


def pmf_loss() -> None:
    raise NotImplementedError
