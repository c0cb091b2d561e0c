# Answers each line of its input with a line of numbers, for benchmarks/jobs_clinical.py.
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
  y <- 1 - as.vector(jackknife(prodlim(Hist(time, event) ~ 1, d), times = h))
  x <- log(-log(1 - d$p))
  family <- gaussian(make.link("cloglog"))
  c(glm.fit(matrix(1, nrow(d)), y, start = 0, offset = x, family = family)$coefficients,
    glm.fit(cbind(1, x), y, start = c(0, 1), family = family)$coefficients[2])
}

input <- file("stdin", "r")
while (length(request <- readLines(input, 1))) {
  words <- strsplit(request, " ")[[1]]
  cat(format(do.call(words[1], as.list(words[-1])), digits = 12), "\n")
  flush(stdout())
}
