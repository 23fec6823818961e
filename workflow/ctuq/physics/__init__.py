"""The measurement: geometry, projector and noise."""
