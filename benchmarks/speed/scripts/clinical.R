# Answers each line of its input with a line of numbers, for benchmarks/speed/jobs_clinical.py.
suppressPackageStartupMessages({library(survival); library(riskRegression); library(prodlim)})
h <- as.numeric(commandArgs(TRUE)[1])

read <- function(path) {
  columns <- matrix(readBin(path, "double", file.size(path) / 8), ncol = 3)
  d <<- data.frame(p = columns[, 1], time = columns[, 2], event = columns[, 3])
  nrow(d)
}

scaled_brier <- function() {
  found <- Score(list(d$p), Hist(time, event) ~ 1, d, times = h, metrics = "brier",
                 summary = "ipa", se.fit = FALSE, contrasts = FALSE)
  found$Brier$score$IPA[2]
}

modelled_brier <- function() {
  found <- Score(list(d$p), Hist(time, event) ~ p, d, times = h, metrics = "brier", cens.model = "cox",
                 null.model = FALSE, se.fit = FALSE, contrasts = FALSE)
  found$Brier$score$Brier
}

# One baseline curve serves all rows, which is much faster than `rms::survest`.
smooth <- function() {
  basis <- Hmisc::rcspline.eval(log(-log(1 - d$p)), nk = 3, inclx = TRUE)
  fit <- coxph(Surv(d$time, d$event) ~ basis, control = coxph.control(timefix = FALSE))
  curve <- survfit(fit, se.fit = FALSE)
  hazard <- curve$cumhaz[findInterval(h, curve$time)] * exp(fit$linear.predictors)
  gaps <- abs(1 - exp(-hazard) - d$p)
  c(mean(gaps), quantile(gaps, c(0.5, 0.9)))
}

line <- function() {
  tenth <- floor(10 * (rank(d$p) - 0.5) / nrow(d))
  w <- unsplit(lapply(split(d, tenth), function(part) {
    fit <- survfit(Surv(time, 1 - event) ~ 1, part, se.fit = FALSE, timefix = FALSE)
    seen <- part$time > h | part$event > 0
    ifelse(seen, 1 / stepfun(fit$time, c(1, fit$surv), right = TRUE)(pmin(part$time, h)), 0)
  }), tenth)
  y <- d$event * (d$time <= h)
  x <- log(-log(1 - d$p))
  family <- gaussian(make.link("cloglog"))
  c(glm.fit(matrix(1, nrow(d)), y, w, start = 0, offset = x, family = family)$coefficients,
    glm.fit(cbind(1, x), y, w, start = c(0, 1), family = family)$coefficients[2])
}

input <- file("stdin", "r")
while (length(request <- readLines(input, 1))) {
  words <- strsplit(request, " ")[[1]]
  cat(format(do.call(words[1], as.list(words[-1])), digits = 12), "\n")
  flush(stdout())
}
