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

# Outcomes of 1 and 0, weighted by a reverse Kaplan-Meier curve in each tenth of the predictions.
line <- function(status) {
  tenth <- floor(10 * (rank(d$p) - 0.5) / nrow(d) + 1e-9)
  hosts <- sort(unique(tenth[d$time > h]))
  for (k in setdiff(tenth, hosts)) {
    own <- tenth == k
    dies_out <- all(status[own & d$time == max(d$time[own])] > 0) && mean(status[own] == 0) <= 0.25
    if (!dies_out) tenth[own] <- hosts[which.min(abs(hosts - k))]
  }
  later <- d$time + 1e-4 * (status == 0)  # Events leave before tied censorings.
  d$w <- unsplit(lapply(split(seq_along(tenth), tenth), function(rows) {
    fit <- survfit(Surv(later[rows], status[rows] == 0) ~ 1)
    seen <- d$time[rows] > h | status[rows] > 0
    ifelse(seen, 1 / stepfun(fit$time, c(1, fit$surv))(pmin(d$time[rows], h + 2e-4)), 0)
  }), tenth)
  d$y <- 1 * (d$time <= h & status == 1)
  fit <- function(formula, start) coef(do.call(glm, list(
    formula, gaussian(make.link("cloglog")), d, weights = d$w, start = start,
    control = list(epsilon = 1e-15, maxit = 200)
  )))
  unname(c(fit(y ~ offset(x), 0), fit(y ~ x, c(0, 1))[2]))
}

for_outcome <- function(status) {
  d$status <- status
  d$state <- factor(status, 0:2)
  scores <- Score(list(d$p), Hist(time, status) ~ 1, d, times = h, cause = 1, metrics = "brier",
                  summary = "ipa", se.fit = FALSE)
  benefit <- function(threshold) {
    positive <- d[d$p >= threshold, ]
    risk <- summary(survfit(Surv(time, state) ~ 1, data = positive), times = h)$pstate[2]
    nrow(positive) / nrow(d) * (risk - (1 - risk) * threshold / (1 - threshold))
  }
  list(
    scaled_brier = scores$Brier$score$IPA[2],
    line = line(status),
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
