"""Not written yet."""


class Censoring: ...
