"""Not written yet."""


class LogRank: ...


def logrank() -> None:
    raise NotImplementedError
