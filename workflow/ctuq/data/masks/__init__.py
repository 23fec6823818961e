"""Regions that a user marks, resampled to the reconstruction's grid."""
