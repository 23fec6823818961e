# Laid over cpu, this trains the study that comes with ctuq: crps alone, for twelve times as many steps.
methods:
  tv: {enabled: false}
  fbpconvnet: {enabled: false}
  dps: {enabled: false}
  crps_shared: {enabled: false}
  crps: {stage_steps: [4800, 2400, 2400, 2400, 2400, 7200]}
