# The same report as report.py: two models, three horizons, standard errors and paired tests.
suppressMessages({
  library(survival)
  library(riskRegression)
})
d <- read.csv(commandArgs(TRUE)[1])
probabilities <- list(a = as.matrix(d[c("a1", "a2", "a3")]), b = as.matrix(d[c("b1", "b2", "b3")]))
print(Score(probabilities, Surv(time, event) ~ 1, d[c("time", "event")], times = c(2, 5, 8),
            metrics = c("auc", "brier")))
for (weight in c("n", "n/G2")) {
  print(concordance(Surv(time, event) ~ a + b, d, reverse = TRUE, timewt = weight, ymax = 10.5))
}
