"""Checks of a fit: its approximation, its noise, its intervals and its rows."""
