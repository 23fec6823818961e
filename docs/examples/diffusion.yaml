# Adds the sampler of diffusion.py to a study. The sizes suit the preset smoke.
methods:
  diffusion:
    sampler: diffusion.py:Diffusion  # FILE:CLASS; a relative path starts at this file
    # All other keys go to the constructor.
    width: 16
    steps: 150
    batch_size: 4
    learning_rate: 1.0e-2
    levels: 12  # network passes for one draw; too few make the samples too narrow
    scale: 0.03  # about the size of the FBP's error, on the [0, 1] scale
