"""Where and in what precision the networks run."""

import platform

import torch


def choose_device() -> torch.device:
    """CUDA where it is present."""
    # Air is exactly 0, and the subnormal numbers that decay toward it slow a CPU tenfold.
    torch.set_flush_denormal(True)
    torch.backends.cudnn.benchmark = True
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def device_name(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else f"CPU ({platform.machine()})"


def precision(device: torch.device, mixed: bool) -> torch.autocast:
    """bfloat16 needs no loss scaling. The cache is off because weights change inside a step."""
    return torch.autocast(device.type, torch.bfloat16, enabled=mixed, cache_enabled=False)
