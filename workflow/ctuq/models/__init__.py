"""From a sinogram to an interval: a method predicts, and a calibration stretches its intervals."""
