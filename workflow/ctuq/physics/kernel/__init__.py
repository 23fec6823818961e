"""The inner loop of projection and backprojection: sums along curves through an array, with no matrix."""
