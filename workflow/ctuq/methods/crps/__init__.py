"""ctuq's own sampler, which is trained on a proper scoring rule."""
