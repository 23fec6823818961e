"""Uncertainty in learned CT reconstruction."""
