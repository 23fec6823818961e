"""LUNA16's catalogue and download."""
