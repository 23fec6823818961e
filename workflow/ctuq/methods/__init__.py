"""The reconstruction methods: their protocol, their registry and their training."""
