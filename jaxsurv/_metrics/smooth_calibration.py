"""Not written yet."""


class SmoothCalibration: ...


def smooth_calibration() -> None:
    raise NotImplementedError
