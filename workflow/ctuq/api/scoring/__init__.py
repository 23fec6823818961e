"""Scoring of samples that were drawn elsewhere, with the evaluation that a study uses."""
