# The paper's measurement of real scans, with networks that train in minutes on two cores.
data:
  patients: {validation: 4, calibration: 42, test: 22}
  slices_per_patient: 3
  train_slices: 384
download: {archives: 1}
scan: {oversample: 2}
ensemble: {samples: 16}
methods:
  tv: {enabled: true}
  fbpconvnet:
    widths: [24, 48, 64]
    patch: 2
    steps: 1500
    batch_size: 8
    crop: 64
    learning_rate: 3.0e-3
    weight_decay: 0
    decay_rate: true
    zero_start: true
  dps:
    widths: [24, 32, 48]
    critic_widths: [16, 24, 32]
    patch: 2
    batch_norm: false
    steps: 200
    batch_size: 8
    crop: 64
    learning_rate: 6.0e-4
    critic_learning_rate: 1.0e-3
    weight_decay: 0
    critic_steps: 2
    warm_steps: 1500
    warm_learning_rate: 3.0e-3
    averaging: 0.95
    anchor: 300
    centre_critic: true
  crps_shared: &crps
    enabled: true
    widths: [24, 32, 48]
    patch: 2
    latents: 3
    stage_steps: [400, 200, 200, 200, 200, 600]
    iterations: 8
    batch_size: 10
    crop: 64
    learning_rate: 3.0e-3
    muon: 0.2
  crps:
    <<: *crps
    batch_size: 8
    temperature: 0.92
rcps: {bound: wsr, fallback_bound: crc, procedure: lesion, within: body}
compute:
  data_jobs: 2
  inference_jobs: 2
  threads: 1
  batch_slices: 32
  batch_draws: 4
  mixed_precision: auto
  checkpoint_minutes: 1
  validations: 6
  require_gpu: false
  resources:
    data: {mem_mb: 2000, minutes: 20}
    train: {mem_mb: 2000, minutes: 30}
    infer: {mem_mb: 2000, minutes: 30}
    evaluate: {mem_mb: 2000, minutes: 20}
