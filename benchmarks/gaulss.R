# Fit mgcv's Gaussian location-scale model to each fold in a folder.
#
# Usage: Rscript gaulss.R FOLDER FOLDS
# For k from 0, reads train<k>.csv and test<k>.csv, whose target is y, and writes the predictive mean and
# standard deviation to predicted<k>.csv. A fold that fails writes no file.

suppressPackageStartupMessages(library(mgcv))

# Each numeric input gets a smooth of size k, or of its number of distinct values if that is smaller.
# gaulss stops with an error on a smooth of size 3, so three values get a parabola, and two a line.
right_side <- function(inputs, k_lone, k = 10) {
  distinct <- vapply(inputs, function(x) length(unique(x)), 0L)
  numeric <- vapply(inputs, is.numeric, TRUE)
  smooth <- numeric & distinct > 3
  size <- pmin(if (sum(smooth) == 1) k_lone else k, distinct)
  plain <- ifelse(numeric & distinct == 3, sprintf("poly(%s, 2)", names(inputs)), names(inputs))
  ifelse(smooth, sprintf("s(%s, k = %d)", names(inputs), size), plain)
}

predict_fold <- function(train, test) {
  inputs <- train[names(train) != "y"]
  formulas <- list(
    reformulate(right_side(inputs, k_lone = 20), response = "y"),
    reformulate(right_side(inputs, k_lone = 10))
  )
  fit <- gam(formulas, family = gaulss(), data = train, method = "REML")
  p <- predict(fit, test, type = "response", se.fit = TRUE) # columns: mean, 1 / sd
  data.frame(mean = p$fit[, 1], sd = sqrt(1 / p$fit[, 2]^2 + p$se.fit[, 1]^2))
}

args <- commandArgs(trailingOnly = TRUE)
for (fold in seq_len(as.integer(args[2])) - 1) {
  path <- function(part) file.path(args[1], paste0(part, fold, ".csv"))
  read <- function(part) read.csv(path(part), stringsAsFactors = TRUE)
  try({
    predicted <- predict_fold(read("train"), read("test"))
    write.csv(predicted, path("predicted"), row.names = FALSE)
  })
}
