"""A sampler for objects of one material, which is either present or absent at each place."""
