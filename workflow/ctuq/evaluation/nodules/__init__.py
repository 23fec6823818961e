"""Results inside lung nodules, and in regions that a user marks."""
