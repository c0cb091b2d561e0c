"""Not written yet."""


class DCalibration: ...


def d_calibration() -> None:
    raise NotImplementedError
