# The sweep of this folder: FBP, tv and a crps_shared with half its usual training, on one slice of each patient.
data: {slices_per_patient: 1}
methods:
  fbpconvnet: {enabled: false}
  dps: {enabled: false}
  crps: {enabled: false}
  crps_shared: {stage_steps: [250, 100, 100, 100, 100, 300], pool_slices: 128}
rcps: {procedure: additive, procedures: [additive], within: image}
shift: {kinds: []}
nodules: {enabled: false}
comparison: {toolbox_pixels: 0}
compute: {data_jobs: 1, inference_jobs: 1, validations: 1}
