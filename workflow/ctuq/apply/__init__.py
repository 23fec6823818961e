"""A finished study, or samples from elsewhere, put to use: reconstruct, calibrate and score."""
