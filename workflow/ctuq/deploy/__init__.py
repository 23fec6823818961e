"""A finished study as a tool: reconstruct new scans with it, or calibrate it for another site."""
