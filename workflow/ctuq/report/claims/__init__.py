"""The claims of the two sources, and how each is judged."""
