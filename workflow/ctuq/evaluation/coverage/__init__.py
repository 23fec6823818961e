"""How often calibrated intervals hold the truth, on test slices and under shifts."""
