"""Networks, their losses, and the protocol that makes one a sampler."""
