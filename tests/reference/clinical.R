# What R makes of the cohort in a JSON file. `clinical.py` runs this.
suppressPackageStartupMessages({
  library(survival); library(rms); library(riskRegression); library(prodlim)
})
given <- jsonlite::fromJSON(commandArgs(TRUE)[1])
d <- as.data.frame(given$data)
h <- given$horizon
d$x <- log(-log(1 - d$p))
d$cut_time <- pmin(d$time, h)
d$cut_event <- d$event * (d$time <= h)

smooth <- function(outcome, knots) {
  fit <- cph(outcome ~ rcs(x, knots), data = d, x = TRUE, y = TRUE, eps = 1e-8, tol = 1e-12)
  1 - as.vector(survest(fit, newdata = d, times = h, conf.int = FALSE)$surv)
}

# `rms` places the knots, and `survival` fits the rows as they enter.
smooth_with_entry <- function() {
  d$basis <- Hmisc::rcspline.eval(d$x, nk = 3, inclx = TRUE)
  fit <- coxph(Surv(entry, cut_time, cut_event) ~ basis, data = d[d$entry < h, ])
  1 - as.vector(summary(survfit(fit, newdata = d), times = h)$surv)
}

line <- function(y) {
  fit <- function(formula, start) coef(glm(
    formula, gaussian(make.link("cloglog")), cbind(d, y = y), start = start,
    control = list(epsilon = 1e-15, maxit = 200)
  ))
  unname(c(fit(y ~ offset(x), 0), fit(y ~ x, c(0, 1))[2]))
}

for_outcome <- function(status) {
  d$status <- status
  d$state <- factor(status, 0:2)
  curve <- do.call(survfit, list(Surv(time, state) ~ 1, d))  # `pseudo` repeats this call.
  left_out <- jackknife(prodlim(Hist(time, status) ~ 1, data = d), times = h, cause = 1)
  scores <- Score(list(d$p), Hist(time, status) ~ 1, d, times = h, cause = 1, metrics = "brier",
                  summary = "ipa", se.fit = FALSE)
  benefit <- function(threshold) {
    positive <- d[d$p >= threshold, ]
    risk <- summary(survfit(Surv(time, state) ~ 1, data = positive), times = h)$pstate[2]
    nrow(positive) / nrow(d) * (risk - (1 - risk) * threshold / (1 - threshold))
  }
  list(
    scaled_brier = scores$Brier$score$IPA[2],
    line = line(matrix(pseudo(curve, times = h), nrow(d))[, 2]),
    jackknife_line = line(as.vector(if (max(status) == 1) 1 - left_out else left_out)),
    net_benefit = sapply(given$thresholds[1:4], benefit)
  )
}

cat(jsonlite::toJSON(auto_unbox = TRUE, digits = 8, list(
  single = for_outcome(d$event),
  competing = for_outcome(d$causes),
  smooth = setNames(lapply(3:7, function(k) smooth(Surv(d$cut_time, d$cut_event), k)), 3:7),
  whole_follow_up = smooth(Surv(d$time, d$event), 3),
  entry = smooth_with_entry()
)))
