"""Not written yet."""


def integrated_log_loss() -> None:
    raise NotImplementedError


def log_loss() -> None:
    raise NotImplementedError
