# Fit one of R's distributional models to each fold in a folder.
#
# Usage: Rscript accuracy_peers.R FOLDER FOLDS MODEL
# For k from 0, reads train<k>.csv and test<k>.csv, whose target is y, and writes each test row's log density
# and cdf to scores<k>.csv. A fold that fails writes no file.

suppressPackageStartupMessages(library(mgcv))

smoothed <- function(inputs) vapply(inputs, function(x) is.numeric(x) && length(unique(x)) > 6, TRUE)

# A cubic spline of each number with over six values; other inputs enter as they are.
mgcv_terms <- function(train, k, k_lone = k) {
  inputs <- train[names(train) != "y"]
  smooth <- smoothed(inputs)
  size <- pmin(if (sum(smooth) == 1) k_lone else k, vapply(inputs, function(x) length(unique(x)), 0L))
  ifelse(smooth, sprintf("s(%s, k = %d, bs = 'cr')", names(inputs), size), names(inputs))
}
mean_side <- function(train) reformulate(mgcv_terms(train, 10, k_lone = 20), response = "y")
scale_side <- function(train) reformulate(mgcv_terms(train, 6))

normal <- function(y, mean, sd) data.frame(log_density = dnorm(y, mean, sd, log = TRUE), cdf = pnorm(y, mean, sd))

# Run a model on a transformed target, and score it in the target's own units.
through <- function(model, map, log_slope) {
  function(train, test) {
    scores <- model(transform(train, y = map(y, train$y)), transform(test, y = map(y, train$y)))
    transform(scores, log_density = log_density + log_slope(test$y, train$y))
  }
}
standardised <- function(model) through(model, function(y, of) (y - mean(of)) / sd(of), function(y, of) -log(sd(of)))
logged <- function(model) through(model, function(y, of) log(y), function(y, of) -log(y))

constant <- function(train, test) {
  fit <- gam(mean_side(train), data = train, method = "REML")
  p <- predict(fit, test, se.fit = TRUE)
  normal(test$y, p$fit, sqrt(fit$sig2 + p$se.fit^2))
}

varying <- function(train, test) {
  fit <- gam(list(mean_side(train), scale_side(train)), family = gaulss(), data = train, optimizer = "efs")
  p <- predict(fit, test, type = "response", se.fit = TRUE) # columns: mean, 1 / sd
  normal(test$y, p$fit[, 1], sqrt(1 / p$fit[, 2]^2 + p$se.fit[, 1]^2))
}

heavy <- function(train, test) {
  fit <- gam(mean_side(train), family = scat(), data = train, method = "REML")
  theta <- fit$family$getTheta(TRUE) # degrees of freedom, scale
  z <- (test$y - predict(fit, test)) / theta[2]
  data.frame(log_density = dt(z, theta[1], log = TRUE) - log(theta[2]), cdf = pt(z, theta[1]))
}

skewed <- function(train, test) {
  fit <- gam(list(mean_side(train), scale_side(train), ~1, ~1), family = shash(), data = train, optimizer = "efs")
  p <- predict(fit, test, type = "response") # columns: location, log scale, skew, log tail weight
  z <- (test$y - p[, 1]) / exp(p[, 2] + p[, 4])
  a <- exp(p[, 4]) * asinh(z) - p[, 3]
  data.frame(log_density = dnorm(sinh(a), log = TRUE) + log(cosh(a)) - log1p(z^2) / 2 - p[, 2], cdf = pnorm(sinh(a)))
}

# Box-Cox t for a positive target, and Johnson's SU otherwise.
four_parameter <- function(train, test) {
  suppressPackageStartupMessages(library(gamlss))
  inputs <- train[names(train) != "y"]
  terms <- ifelse(smoothed(inputs), sprintf("pb(%s, inter = 10)", names(inputs)), names(inputs))
  name <- if (all(c(train$y, test$y) > 0)) "BCTo" else "JSU"
  rows <<- train # gamlss refits from a global name when it predicts
  fit <- do.call(gamlss, list(
    reformulate(terms, response = "y"), sigma.formula = reformulate(terms), family = as.name(name),
    data = quote(rows), control = gamlss.control(c.crit = 0.01, n.cyc = 50, trace = FALSE)
  ))
  capture.output(p <- predictAll(fit, newdata = test[names(inputs)], data = rows))
  at <- function(prefix, ...) get(paste0(prefix, name))(test$y, p$mu, p$sigma, p$nu, p$tau, ...)
  data.frame(log_density = at("d", log = TRUE), cdf = at("p"))
}

models <- list(
  gam = standardised(constant),
  gaulss = standardised(varying),
  gaulss_log = logged(standardised(varying)),
  scat = standardised(heavy),
  shash = standardised(skewed),
  gamlss = four_parameter
)

args <- commandArgs(trailingOnly = TRUE)
for (fold in seq_len(as.integer(args[2])) - 1) {
  path <- function(part) file.path(args[1], paste0(part, fold, ".csv"))
  read <- function(part) read.csv(path(part), stringsAsFactors = TRUE)
  try(write.csv(suppressWarnings(models[[args[3]]](read("train"), read("test"))), path("scores"), row.names = FALSE))
}
