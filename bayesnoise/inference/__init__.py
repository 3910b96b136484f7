"""Arrays in, posterior out. This package sees Φ, Ψ, t, row weights and priors, and never a term."""
