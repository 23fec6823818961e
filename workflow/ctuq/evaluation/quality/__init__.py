"""How close the reconstructions and their variances come to the truth."""
