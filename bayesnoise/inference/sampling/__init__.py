"""Samplers of the exact posterior: Gibbs and NUTS."""
