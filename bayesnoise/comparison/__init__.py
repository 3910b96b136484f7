"""Methods and fits set side by side: cross-validation, leave-one-out and simulation studies."""
