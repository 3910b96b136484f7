"""Optimisers: maximum likelihood, type-II MAP and Laplace's approximation."""
