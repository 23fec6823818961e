"""The usual ways to get uncertainty from a network, as baselines for `crps`."""
