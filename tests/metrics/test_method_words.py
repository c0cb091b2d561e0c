"""The words that a statistic and its weighting give for a report's methods."""

import pytest

import jaxsurv as js
from jaxsurv._study.metric import about
from tests.data import cohort

d = cohort(60)
ROWS = d.probability[:, 0], d.time, d.event, 5
BY_GROUP, BY_COVARIATE = {"strata": d.strata}, {"covariates": d.other}


@pytest.mark.parametrize(
    ("function", "options", "ending"),
    [
        (js.brier_score, {}, "Kaplan-Meier curve of censoring in these rows"),
        (js.brier_score, {"censoring": js.Censoring(**BY_GROUP)}, "in each group"),
        (js.brier_score, {"censoring": js.Censoring(**BY_COVARIATE)}, "a Cox model for censoring"),
        (
            js.brier_score,
            {"censoring": js.Censoring(**BY_GROUP, **BY_COVARIATE)},
            "a stratified Cox model for censoring",
        ),
        (js.brier_score, {"entry": d.entry}, "over the number at risk"),
        (js.calibration_line, {}, "of censoring within tenths of the prediction"),
        (js.calibration_line, {"entry": d.entry}, "at risk within tenths of the prediction"),
    ],
)
def test_a_weighting_says_where_its_weights_came_from(function, options, ending):
    assert about(function).study(*ROWS, **options).weighting.method.endswith(ending)


@pytest.mark.parametrize(
    ("function", "options", "words", "weighted"),
    [
        (js.net_benefit, {"thresholds": 0.2}, "own Kaplan-Meier curve", False),
        (js.net_benefit, {"thresholds": 0.2, "cause": 1}, "own Aalen-Johansen curve", False),
        (js.net_benefit, {"thresholds": 0.2, "entry": d.entry}, "threshold or more.", True),
        (js.smooth_calibration, {"knots": 5}, "five knots, fitted by least squares", True),
        (js.smooth_calibration, {"method": "cox"}, "the events up to the horizon", False),
        (js.smooth_calibration, {"whole_follow_up": True}, "Cox model of all events", False),
    ],
)
def test_a_statistic_says_what_its_options_made_it_do(function, options, words, weighted):
    study = about(function).study(*ROWS, **options)
    assert words in study.statistic.method
    assert bool(study.weighting.method) == weighted
