# Laid over the preset htc: its smoke size.
data:
  size: 32
  patients: {validation: 1, calibration: 6, test: 2}
  phantoms: {patients: 17, slices: 1, size: 64}
scan: {bins: 35, bin_mm: 3.2, linearisation: [0, 0.8]}
ensemble: {seeds: [0, 1], samples: 10}
methods:
  tv: {iterations: 100}
  binary: {widths: [8, 8], rounds: 3, iterations: 4, steps: 60, batch_size: 3, learning_rate: 0.01}
rcps: {epsilon: 0.3, procedures: [additive]}
compute: {data_jobs: 1, inference_jobs: 1, validations: 2}
