"""Measured sinograms with their geometry and truth."""
