"""Not written yet."""


def scaled_brier_score() -> None:
    raise NotImplementedError
