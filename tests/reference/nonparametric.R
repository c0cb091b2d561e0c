# Writes nonparametric.json: what R's survdiff and survfit make of the cohort in values.json.
# Run from this folder: Rscript nonparametric.R
library(survival)
d <- as.data.frame(jsonlite::read_json("values.json", simplifyVector = TRUE)$data)
d$entry <- pmax(d$entry, 0)
d$group <- findInterval(d$z, c(-1, 0, 1))
d$state <- factor(d$causes)
d$row <- seq_len(nrow(d))
times <- c(1, 40, 100.5, 200, 450)
tau <- 200.5

test <- function(fit) c(fit$chisq, length(fit$n) - 1, fit$pvalue)
score <- coxph(Surv(entry, time, event) ~ factor(group) + strata(strata), d, ties = "exact", iter.max = 0)
logrank <- list(
  plain = test(survdiff(Surv(time, event) ~ group, d)),
  strata = test(survdiff(Surv(time, event) ~ group + strata(strata), d)),
  many = test(survdiff(Surv(time, event) ~ cluster, d)),
  # survdiff takes no entry times. The score test of the exact partial likelihood is the same test.
  entry = c(score$score, 3, pchisq(score$score, 3, lower.tail = FALSE))
)

curves <- function(outcome, late, weighted, clustered) {
  d$w <- if (weighted) d$weights else rep(1, nrow(d))
  d$unit <- if (clustered) d$cluster else d$row
  d$y <- if (late) Surv(d$entry, d$time, d[[outcome]]) else Surv(d$time, d[[outcome]])
  d <<- d  # residuals() looks for the data here.
  fit <- survfit(y ~ 1, d, weights = w, id = row, cluster = unit, robust = TRUE, model = TRUE)
  at <- summary(fit, times = times)
  area <- summary(fit, rmean = tau)$table
  terms <- residuals(fit, times = tau, type = "rmst", collapse = FALSE, weighted = TRUE)
  se <- function(x) sqrt(sum(rowsum(as.vector(x), d$unit)^2))
  if (outcome == "event") {
    list(value = at$surv, se = at$std.err, mean = unname(area["rmean"]), mean_se = se(terms))
  } else {
    list(value = at$pstate[, 2], se = at$std.err[, 2], mean = area[2, "rmean"],
         mean_se = se(array(terms, c(nrow(d), 3))[, 2]))
  }
}
cases <- function(outcome) list(
  plain = curves(outcome, FALSE, FALSE, FALSE),
  "weights entry" = curves(outcome, TRUE, TRUE, FALSE),
  "weights entry cluster" = curves(outcome, TRUE, TRUE, TRUE)
)
usual <- survfit(Surv(time, event) ~ 1, d)
greenwood <- list(se = summary(usual, times = times)$std.err,
                  mean_se = unname(summary(usual, rmean = tau)$table["se(rmean)"]))

out <- list(survival = as.character(packageVersion("survival")), times = times, tau = tau, logrank = logrank,
            kaplan_meier = cases("event"), aalen_johansen = cases("state"), greenwood = greenwood)
jsonlite::write_json(out, "nonparametric.json", digits = NA, auto_unbox = TRUE)
