"""Intervals with a guarantee: bounds, the search for λ, and the procedures built on them."""
