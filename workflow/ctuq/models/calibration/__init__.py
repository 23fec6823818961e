"""Risk control: how λ is set, what it was set on, and what it guarantees."""
