# Time a mixed model, leaving out R's start and the reading of the file.
#
# Usage: Rscript groups.R FILE lme4|glmmTMB
# Prints the CPU seconds, the sds of the intercepts and of the slopes, and their correlation.

args <- commandArgs(trailingOnly = TRUE)
suppressPackageStartupMessages(library(args[2], character.only = TRUE))
d <- read.csv(args[1], colClasses = c(g = "factor"))
formula <- y ~ x + (1 + x | g)
seconds <- system.time(
  spread <- if (args[2] == "lme4") {
    VarCorr(lmer(formula, d, control = lmerControl(calc.derivs = FALSE)))$g
  } else {
    VarCorr(glmmTMB(formula, d, dispformula = ~ x + (1 | g), se = FALSE))$cond$g
  }
)
cat(sum(seconds[1:2]), attr(spread, "stddev"), attr(spread, "correlation")[2, 1])
