"""Not written yet."""


class FoldTable: ...


def fold_table() -> None:
    raise NotImplementedError
