"""The offline page that shows reconstructions with their uncertainty."""
