"""Stands in for a GPU with too little memory: a job's convolutions take at most CTUQ_TEST_IMAGES images."""

import os
import sys

if "ctuq.pipeline.steps" in sys.orig_argv:
    import torch

    convolve = torch.nn.Conv2d.forward

    def within_memory(layer, images):
        if len(images) > int(os.environ["CTUQ_TEST_IMAGES"]):
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB.")
        return convolve(layer, images)

    torch.nn.Conv2d.forward = within_memory
