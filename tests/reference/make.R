# Writes values.json: a simulated cohort, and what R's survival and riskRegression make of it.
# Run from this folder: Rscript make.R
suppressPackageStartupMessages({library(survival); library(riskRegression); library(prodlim)})
set.seed(2026)
n <- 240
x <- round(rnorm(n), 1)
z <- round(x + rnorm(n), 1)
latent <- 300 * rexp(n, exp(x))
censored <- 500 * rexp(n, exp(z / 2))
d <- data.frame(
  x, z, time = ceiling(pmin(latent, censored, 900) / 2), event = as.integer(latent <= pmin(censored, 900)),
  weights = sample(1:6, n, TRUE) / 2, strata = sample(1:3, n, TRUE), cluster = sample(1:60, n, TRUE)
)
d$entry <- floor(d$time * runif(n, -0.5, 0.9))
d$causes <- d$event * sample(1:2, n, TRUE, c(2, 1))
horizons <- c(40, 100, 200)
tau <- 200.5
p <- round(1 - exp(-outer(exp(x), horizons / 150)), 4)
q <- round(1 - exp(-outer(exp(z / 2), horizons / 150)), 4)

index <- function(fit) list(value = unname(fit$concordance), se = sqrt(fit$var))
both <- concordance(Surv(time, event) ~ x + z, d, reverse = TRUE)
concordances <- list(
  plain = index(concordance(Surv(time, event) ~ x, d, reverse = TRUE)),
  counts = unname(concordance(Surv(time, event) ~ x, d, reverse = TRUE)$count),
  weighted = index(concordance(Surv(time, event) ~ x + strata(strata), d, weights = weights, reverse = TRUE)),
  entry = index(concordance(Surv(entry, time, event) ~ x, d, reverse = TRUE)),
  cluster = index(concordance(Surv(time, event) ~ x, d, cluster = cluster, reverse = TRUE)),
  uno = index(concordance(Surv(time, event) ~ x, d, timewt = "n/G2", ymax = 200, reverse = TRUE)),
  difference = list(value = unname(diff(both$concordance)), se = sqrt(sum(c(1, -1, -1, 1) * both$var)))
)

loglik <- function(ties) {
  coxph(Surv(entry, time, event) ~ x + strata(strata), d, weights = weights, ties = ties,
        init = 1, iter.max = 0)$loglik[1]
}
slope <- coxph(Surv(time, event) ~ z, d, weights = weights, robust = TRUE, eps = 1e-11)
unit <- coxph(Surv(time, event) ~ x, d, weights = weights, ties = "breslow", init = 1, iter.max = 0)
fitted <- coxph(Surv(time, event) ~ x, d)
cox <- list(
  efron = loglik("efron"), breslow = loglik("breslow"),
  slope = unname(coef(slope)), slope_se = sqrt(slope$var[1]),
  probability = 1 - summary(survfit(unit, data.frame(x = 0.5)), times = horizons)$surv,
  coefficient = unname(coef(fitted)), gonen_heller = unname(royston(fitted)["C.GH"])
)
km <- summary(survfit(Surv(entry, time, event) ~ 1, d, weights = weights), times = horizons)$surv

scored <- function(formula, ...) {
  s <- Score(list(p = p, q = q), formula, d, times = horizons, ...)
  lapply(list(auc = s$AUC, brier = s$Brier), function(m) {
    own <- m$score[m$score$model == "p", ]
    gap <- m$contrasts[m$contrasts$model == "q" & m$contrasts$reference == "p", ]
    list(value = own[[3]], se = own$se, gap = gap[[4]], gap_se = gap$se,
         null = m$score[m$score$model == "Null model", ][[3]])
  })
}
scores <- list(
  marginal = scored(Hist(time, event) ~ 1),
  competing = scored(Hist(time, causes) ~ 1, cause = 1)
)

# A Cox model for censoring. Tied times are parted, events first, as their rules differ.
apart <- transform(d, time = time + (1 - event) / 2 + seq_len(n) / 1000)
modelled <- function(formula, model) {
  s <- Score(list(p = p), formula, apart, times = horizons, cens.model = model, null.model = FALSE)
  list(auc = s$AUC$score$AUC, brier = s$Brier$score$Brier, brier_se = s$Brier$score$se)
}
scores$cox <- modelled(Hist(time, event) ~ x + z, "cox")
scores$cox_competing <- modelled(Hist(time, causes) ~ x + z, "cox")
cox$efron_probability <- 1 - summary(
  survfit(coxph(Surv(time, event) ~ x, d, weights = weights, init = 1, iter.max = 0), data.frame(x = 0.5)), times = horizons
)$surv
cox$stratified_slope <- unname(coef(coxph(Surv(entry, time, event) ~ z + strata(strata), d, eps = 1e-11)))

versions <- sapply(c("survival", "riskRegression"), function(x) as.character(packageVersion(x)), simplify = FALSE)
out <- list(versions = versions, data = as.list(d), p = p, q = q, horizons = horizons, tau = tau,
            concordance = concordances, cox = cox, kaplan_meier = km, scores = scores)
jsonlite::write_json(out, "values.json", digits = NA, auto_unbox = TRUE)
