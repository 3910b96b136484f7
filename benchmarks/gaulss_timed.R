# Time mgcv's Gaussian location-scale model, leaving out R's start and the reading of files.
#
# Usage: Rscript gaulss_timed.R FOLDER MEAN_FORMULA NOISE_FORMULA REPEATS
# Reads train.csv and test.csv, writes predicted.csv, and prints the median CPU seconds of a fit.

suppressPackageStartupMessages(library(mgcv))

args <- commandArgs(trailingOnly = TRUE)
train <- read.csv(file.path(args[1], "train.csv"))
formulas <- lapply(args[2:3], as.formula)
seconds <- numeric(as.integer(args[4]))
for (i in seq_along(seconds)) {
  seconds[i] <- sum(system.time(fit <- gam(formulas, family = gaulss(), data = train))[1:2])
}
p <- predict(fit, read.csv(file.path(args[1], "test.csv")), type = "response", se.fit = TRUE)
predicted <- data.frame(mean = p$fit[, 1], sd = sqrt(1 / p$fit[, 2]^2 + p$se.fit[, 1]^2))
write.csv(predicted, file.path(args[1], "predicted.csv"), row.names = FALSE)
cat(median(seconds))
