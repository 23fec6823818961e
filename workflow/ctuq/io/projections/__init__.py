"""Measured sinograms with what their files say of the geometry: one module a format, and `opening`."""
