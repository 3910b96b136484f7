# Time a fit of mgcv or gamlss, leaving out R's start, the loading of packages and the reading of files.
#
# Usage: Rscript timed_peer.R FOLDER FAMILY OPTIMIZER MEAN_SIZE NOISE_SIZE REPEATS
# Reads train.csv and test.csv, whose target is y, and gives each input a smooth in the location and one in
# the scale. Skew and tails are constant. Prints the CPU seconds of the first fit, the least of all the fits,
# and the mean log density of the test rows at the estimates. A fit that did not converge is an error.

args <- commandArgs(trailingOnly = TRUE)
train <- read.csv(file.path(args[1], "train.csv"))
test <- read.csv(file.path(args[1], "test.csv"))
family <- args[2]
optimizer <- args[3]
sizes <- as.integer(args[4:5])
inputs <- setdiff(names(train), "y")

by_mgcv <- function() {
  suppressPackageStartupMessages(library(mgcv))
  side <- function(k, ...) reformulate(sprintf("s(%s, k = %d, bs = 'cr')", inputs, k), ...)
  formulas <- c(side(sizes[1], "y"), side(sizes[2]), if (family == "shash") c(~1, ~1))
  list(
    fit = function() {
      gam(formulas, family = get(family)(), data = train, optimizer = strsplit(optimizer, ",")[[1]])
    },
    score = function(fit) {
      p <- predict(fit, test, type = "response")
      if (family == "gaulss") {
        return(dnorm(test$y, p[, 1], 1 / p[, 2], log = TRUE))
      }
      z <- (test$y - p[, 1]) / exp(p[, 2] + p[, 4]) # the columns are mu, ln sigma, epsilon and ln delta
      bent <- exp(p[, 4]) * asinh(z) - p[, 3]
      dnorm(sinh(bent), log = TRUE) + log(cosh(bent)) - 0.5 * log1p(z^2) - p[, 2]
    }
  )
}

by_gamlss <- function() {
  suppressPackageStartupMessages(library(gamlss))
  side <- function(k, ...) reformulate(sprintf("pb(%s, inter = %d)", inputs, k - 3), ...) # k B-splines
  list(
    fit = function() {
      eval(bquote(gamlss(
        .(side(sizes[1], "y")), .(side(sizes[2])), family = .(as.name(family)), data = train,
        method = .(str2lang(optimizer)), trace = FALSE, n.cyc = 200,
        # Its default, 0.001 of deviance, is far finer than the score. From 1 up it makes no cycle at all.
        c.crit = .(min(max(0.001, 1e-5 * nrow(train)), 0.99))
      )))
    },
    score = function(fit) {
      stopifnot(fit$converged)
      capture.output(p <- predictAll(fit, newdata = test[inputs], data = train))
      get(paste0("d", family))(test$y, p$mu, p$sigma, p$nu, p$tau, log = TRUE)
    }
  )
}

peer <- if (family %in% c("gaulss", "shash")) by_mgcv() else by_gamlss()
seconds <- numeric(as.integer(args[6]))
for (i in seq_along(seconds)) {
  seconds[i] <- sum(system.time(fit <- peer$fit())[1:2])
}
cat(seconds[1], min(seconds), mean(peer$score(fit)), "\n")
