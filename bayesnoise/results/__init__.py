"""What a fit gives: predictions, a summary, ArviZ data and a file."""
