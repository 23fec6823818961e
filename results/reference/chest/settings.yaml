# Laid over cpu, this trains the study that comes with ctuq: two members of crps, across acquisitions.
data: {train_slices: null}
ensemble: {seeds: [0, 1], samples: 24}
methods:
  tv: {enabled: false}
  fbpconvnet: {enabled: false}
  dps: {enabled: false}
  crps_shared: {enabled: false}
  crps:
    widths: [32, 48, 64]
    stage_steps: [5000, 3000, 3000, 3000, 3000, 3000, 3000, 13500]
    batch_size: 16
    varied_acquisition: 0.75
    pool_slices: 512
    pool_steps: 5500
    temperature: 1.0
compute: {validations: 12, checkpoint_minutes: 3, batch_draws: 8}
