"""Several studies that differ in a few settings: sweeps, and the ablation of `crps`."""
