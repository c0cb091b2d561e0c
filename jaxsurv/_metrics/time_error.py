"""Not written yet."""


def time_error() -> None:
    raise NotImplementedError
