"""Inner loops that are compiled for the processor at hand, and the threads that run them."""

from importlib.util import find_spec

# A GPU host may have nothing but torch and numpy. Each compiled loop has a counterpart in torch.
HAS_COMPILER = find_spec("llvmlite") is not None
