# Laid over the smoke preset: the least that still trains, samples and calibrates. Starting Python is most of its cost.
data:
  size: 32
  patients: {validation: 1, calibration: 32, test: 3}
  phantoms: {patients: 42, slices: 1, size: 32}
scan: {views: 16}
ensemble: {seeds: [0], samples: 20}
methods:
  fbpconvnet: {steps: 8, crop: 16}
  dps: {steps: 4, warm_steps: 4, crop: 16}
  crps: {enabled: false}
  crps_shared: {enabled: false}
rcps: {procedures: [additive]}
shift: {kinds: []}
nodules: {enabled: false}
comparison: {leaderboard: false, toolbox_pixels: 0}
compute: {validations: 2, batch_draws: 20}
