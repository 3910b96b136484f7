# Time a mixed model, leaving out R's start and the reading of the file.
#
# Usage: Rscript groups.R FILE lme4|glmmTMB FORMULA
# Prints the CPU seconds, then for each grouping the sds of its effects and any correlation between them.

args <- commandArgs(trailingOnly = TRUE)
suppressPackageStartupMessages(library(args[2], character.only = TRUE))
d <- read.csv(args[1])
for (name in intersect(c("g", "h"), names(d))) d[[name]] <- factor(d[[name]])
formula <- as.formula(args[3])
seconds <- system.time(
  spreads <- if (args[2] == "lme4") {
    VarCorr(lmer(formula, d, control = lmerControl(calc.derivs = FALSE)))
  } else {
    VarCorr(glmmTMB(formula, d, dispformula = ~ x + (1 | g), se = FALSE))$cond
  }
)
numbers <- function(each) c(attr(each, "stddev"), attr(each, "correlation")[lower.tri(each)])
cat(sum(seconds[1:2]), unlist(lapply(spreads, numbers)))
