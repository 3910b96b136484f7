"""From formulas and data frames to Φ, Ψ, blocks and scaling. This package knows no inference."""
