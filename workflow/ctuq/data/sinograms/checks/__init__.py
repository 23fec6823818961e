"""Checks that a sinogram fits its geometry, its scale and its truth."""
