"""Scans: finding, reading, generating and splitting them."""
