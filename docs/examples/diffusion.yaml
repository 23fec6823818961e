# Adds the sampler of diffusion.py to a study. The sizes suit the preset smoke.
methods:
  diffusion:
    sampler: diffusion.py:Diffusion  # FILE:CLASS; a relative path starts at this file
    # All other keys go to the constructor.
    width: 16
    steps: 400
    batch_size: 2
    learning_rate: 1.0e-2
    levels: 12  # network passes for one draw; too few make the samples too narrow
    scale: 0.015  # about the size of the FBP's error, on the [0, 1] scale
