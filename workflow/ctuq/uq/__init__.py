"""Uncertainty quantification: arrays in, numbers out."""
