"""Running a study: the launcher, what the Snakefile needs, and the steps. Only the steps import torch."""
