"""The measurement: projector, noise and the shifts applied to it."""
