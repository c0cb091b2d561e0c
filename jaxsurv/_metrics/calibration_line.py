"""Not written yet."""


class CalibrationLine: ...


def calibration_line() -> None:
    raise NotImplementedError
