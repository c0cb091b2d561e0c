"""Not written yet."""


class Pooled: ...


def pool() -> None:
    raise NotImplementedError
