# The growth chart of gamlss.data::dbbmi by gamlss: Box-Cox t, with a curve in each of its four parameters.
#
# Usage: Rscript measurements.R rows         prints the data as CSV
#        Rscript measurements.R gamlss FILE  prints the CPU seconds of a fit to the rows whose `test` is 0,
#                                            and the mean log density of the others

args <- commandArgs(trailingOnly = TRUE)
if (args[1] == "rows") {
  write.csv(gamlss.data::dbbmi, row.names = FALSE)
} else {
  suppressPackageStartupMessages(library(gamlss))
  rows <- transform(read.csv(args[2]), x = age^(1 / 3))
  train <- rows[rows$test == 0, c("x", "bmi")]
  test <- rows[rows$test == 1, ]
  seconds <- system.time(
    fit <- gamlss(
      bmi ~ pb(x), sigma.formula = ~ pb(x), nu.formula = ~ pb(x), tau.formula = ~ pb(x),
      family = BCTo, data = train, control = gamlss.control(trace = FALSE)
    )
  )
  invisible(capture.output(p <- predictAll(fit, newdata = test["x"], data = train)))
  cat(sum(seconds[1:2]), mean(dBCTo(test$bmi, p$mu, p$sigma, p$nu, p$tau, log = TRUE)))
}
