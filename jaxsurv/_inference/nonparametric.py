"""Not written yet."""


def aalen_johansen() -> None:
    raise NotImplementedError
