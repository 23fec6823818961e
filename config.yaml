# The paper's study. A preset in workflow/presets holds only what differs from this file.
# Change a value with --set KEY=VALUE or --configfile FILE. Relative paths start at the file that holds them.

seed: 0  # every random stream is derived from it

data:
  domain: chest  # what is imaged: chest; disc, for the acrylic discs of the preset htc; or object, for anything of any density
  source: luna16  # luna16 or phantoms, and a path takes the place of either; or htc, which trains on phantoms and tests on the path's measured discs
  path: null  # a folder of scans (--data)
  splits: null  # a table of patient and split (--splits); without it patients are drawn by the seed
  size: 256  # pixels a side
  patients: {validation: 100, calibration: 256, test: 100}  # all others are for training
  slices_per_patient: 1  # of each held-out patient; null for all
  train_slices: 11220  # at most; null for all
  phantoms: {patients: 887, slices: 27, size: 256, texture: 0, slab: 1}  # texture 1 gives chests the fine detail of real scans; each slice comes as a slab of so many, 4 mm apart

download:
  folder: null  # shared by studies; null for downloads/ in the current folder
  archives: 10  # how many of the catalogue's archives are used
  base_url: null  # a mirror with Zenodo's paths; null for Zenodo
  catalogue: null  # a table of other archives; null for LUNA16's
  attempts: 10

scan:
  kind: ct  # ct, or denoising for the slides' Y = X + noise
  views: 72
  arc_degrees: 360
  angles_degrees: null  # any list of angles, in place of views and arc_degrees
  arcs_degrees: null  # a list; each slice keeps only the middle views that span one of these arcs
  field_mm: 360  # the side that every image is taken to span, where a setting is in mm and for Poisson noise
  beam: parallel  # or fan, onto a flat detector
  source_mm: null  # of a fan, from the axis of rotation; null for 1.5 x field_mm
  detector_mm: null  # likewise; null for 1.25 x field_mm
  bins: null  # null for enough to cover the image's diagonal
  bin_mm: null  # the pitch at the detector; null for a pixel's width at the axis
  centre_bin: null  # where the ray through the axis lands, counted from 0; null for the middle
  noise: gaussian  # or poisson
  snr_db: 50  # of Gaussian noise
  photons: null  # of Poisson noise, for each ray before the object; null for 100,000
  oversample: 1  # scans are simulated on a grid with this many times data.size pixels a side
  linearisation: null  # c0, c1, ...: a measured line integral y is read as c0 + c1 y + ..., against beam hardening

ensemble:
  seeds: [0, 1, 2, 3, 4]  # a member each: T2 = 5
  samples: 128  # of each member: T1
  eps: 1.0e-4  # floor on the standard deviation: 0.4 HU
  alpha: 0.1  # the raw intervals are the 1 - alpha sample quantiles
  coherent: true  # draws go by a slice's position, and so form volumes; with false they do only where a mask is measured

# In every method, `widths` are the U-Net's channels, finest level first; the finest level has patch x patch
# pixels a cell; `crop` is the side of the training crops, or null for whole images.
methods:
  tv:  # least squares with a penalty on the total variation; it needs no training
    enabled: false
    weight: null  # of the penalty, against half the squared residual of one view; null to choose it on the validation patients
    iterations: 2000  # at most;
    tolerance: 2.0e-6  # a slice stops once one moves it by less than this, in root mean square
    highest: 1  # the largest value that a pixel may have, on the [0, 1] scale
    withheld_views: false  # give each slice the weight, within a factor of 20 of that one, that best predicts views which are withheld
  fbpconvnet:
    enabled: true
    widths: [64, 128, 256, 512, 1024]
    patch: 1
    epochs: 50
    steps: null  # takes the place of epochs
    batch_size: 16
    crop: null
    learning_rate: 1.0e-4
    weight_decay: 1.0e-4
    decay_rate: false  # a one-cycle schedule for the learning rate
    zero_start: false  # start from the FBP itself
  dps:
    enabled: true
    widths: [32, 32, 64, 64, 128, 256, 512]
    critic_widths: [32, 32, 64, 64, 128, 256, 512]
    patch: 1
    latents: 4  # noise channels at each level
    batch_norm: true  # in the generator
    epochs: 10  # of generator steps; with the critic's batches, 60 passes. 1.6666666666666667 gives 10 passes
    steps: null
    batch_size: 16
    crop: null
    learning_rate: 2.0e-4
    critic_learning_rate: null  # null for learning_rate
    weight_decay: 1.0e-4
    critic_steps: 5
    gradient_penalty: 10
    drift_penalty: 0.001
    # Aids for small budgets, which the paper does not use:
    warm_steps: 0  # steps on the squared error before the game
    warm_learning_rate: 2.0e-3
    averaging: 0  # decay of a running average of the generator's weights
    anchor: 0  # weight of the squared error of the samples' mean
    centre_critic: false  # show the critic differences from the output without latents
  crps: &crps
    enabled: false
    widths: [64, 96, 128, 192]
    patch: 1
    latents: 4  # noise channels at each scale of the head
    heads: 1
    stage_steps: [20000, 10000, 10000, 10000, 30000]  # a number for each stage
    iterations: 16  # of each data-consistency step; 0 for none
    batch_size: 15
    crop: 128
    learning_rate: 1.0e-3
    weight_decay: 0.01
    muon: 0  # above 0, kernels train with Muon in place of AdamW, at this multiple of the learning rate
    region_weight: 1  # of the score of region means
    varied_texture: 0.5  # the share of training slices that are made softer, sharper or grainier
    varied_acquisition: 0  # the share that is measured with other views, noise, beam and grid, drawn at random
    any_object: false  # place each training slice anywhere, and measure it with a real scanner's faults; for data.domain object
    gradient_input: true  # a stage also sees the last move over its variance, which shows what it erased
    robust: true  # trust no ray that an image within the range cannot explain, as behind metal
    last_move: 1.15  # scales a last data-consistency step in the lungs, which restores faint lesions
    temperature: 1  # scales the latents when sampling; below 1, an ensemble is less over-dispersed
    pool_slices: 1024  # training slices held with their state,
    pool_steps: 1000  # and the steps after which the next ones take their place
  crps_shared:  # one training, whose heads are the members
    <<: *crps
    heads: 5
    robust: false  # with it the heads agree on an implant, which then goes unflagged
  binary:  # for objects of one material, such as the discs of the preset htc
    enabled: false
    widths: [32, 48, 64]
    patch: 2
    material: 0.66  # its value on the [0, 1] scale
    rounds: 8  # of the network, each after a data-consistency step
    iterations: 8  # of each move
    systematic_errors: 1  # scales the scatter, hardening, gain and offset that a real scanner is allowed; 0 for none
    steps: 1000
    batch_size: 8
    learning_rate: 2.0e-3
    weight_decay: 0.01
    coherence_pixels: 3  # how far a draw's choice of material or air reaches
  mc_dropout:
    <<: &baseline
      enabled: false
      widths: [64, 96, 128, 192]
      patch: 1
      steps: 80000
      batch_size: 15
      crop: 128
      learning_rate: 1.0e-3
      weight_decay: 0.01
      muon: 0
    dropout: 0.1  # the share of channels that are dropped where each level enters the decoder
    power: 1  # of the error in the loss: 1 for the absolute one, 2 for the squared
  deep_ensemble:
    <<: *baseline
    beta: 0.5  # a pixel's likelihood is weighted by its variance to this power
  quantile:
    <<: *baseline
    alpha: 0.1  # the ends are the quantiles at alpha / 2 and 1 - alpha / 2
    power: 1  # of the estimate's error in the loss
  diffusion:  # one training, as long as those of an ensemble together
    <<: *baseline
    steps: 400000
    most_noise: 0.2  # standard deviations on the [0, 1] scale
    least_noise: 0.002
    sampling_steps: 20
    iterations: 8  # of the data-consistency step after each denoising step; 0 for none
    draws: 128  # in place of ensemble.samples
  primal_dual:
    enabled: false
    widths: [64, 96, 128, 192]
    patch: 1
    dual_width: 32  # channels of the network among the rays
    stage_steps: [15000, 5000, 5000, 5000, 5000, 5000, 5000, 15000]  # each stage trains alone, on crops,
    batch_size: 15
    crop: 128
    joint_steps: 10000  # and then all together, on whole images
    joint_batch_size: 1
    learning_rate: 1.0e-3
    weight_decay: 0.01
    muon: 0
    alpha: 0.1  # these two as for quantile,
    power: 1
    pool_slices: 1024  # and these as for crps
    pool_steps: 1000

rcps:
  epsilon: 0.1
  delta: 0.05
  bound: hoeffding  # of the chosen intervals: hoeffding, hb, wsr, or crc, which is weaker: in expectation, with no delta
  fallback_bound: null  # takes its place inside nodules and for what is measured in regions, if too few patients have lungs for it
  procedure: additive  # of the chosen intervals
  procedures: [additive, scaled, krcps, tissue, entrywise, lesion]  # lesion is left out where there are no nodules
  within: image  # the risk is held over the whole image, air included; body holds it within the body as well
  groups: 8  # the K of krcps, which is a variant of K-RCPS
  blocks: 4  # entrywise controls blocks x blocks regions

shift:
  kinds: [metal, lesion, noise, views]
  false_alarm: 0.05  # of the review flag
  noise_factor: 10
  metal: {material: titanium, diameter_mm: 8, separation_mm: 30, offset_mm: [0, 0], photons: 2.0e+7, kvp: 120}
  lesion: {diameter_mm: 10, contrast_hu: 600}

nodules:
  enabled: true  # insert nodules into the held-out slices, score every method in them, and calibrate what is measured in regions
  diameters_mm: [4, 6, 8]  # a slice gets a solid and a ground-glass one of each
  slabs: 64  # at most so many calibration patients, and test patients, get 3-D nodules in a slab of contiguous slices, which calibrate volumes
  slab_diameters_mm: [4, 6, 8, 12]
  annotations: null  # a table of real nodules; null for the annotations.csv among the scans, which the download fetches

comparison:
  leaderboard: true  # rank all methods, give constant-width intervals to those with one image, and write the compact tables
  toolbox_pixels: 20000  # on so many, Uncertainty Toolbox checks Table 2 and recalibrates the variance; 0 for neither
  divisions: 200  # so many times, the held-out patients are divided anew into calibration and test; 0 for never
  ablation: false  # after the study, train one member of crps without each of its parts

compute:
  data_jobs: 10  # jobs that share indexing, slicing and simulation
  inference_jobs: 10  # for each method
  threads: 4  # of a training or inference job
  batch_slices: 8  # slices, and
  batch_draws: 32  # draws of a slice, that inference takes at once
  checkpoint_minutes: 5
  validations: 50  # rows of a training's history
  mixed_precision: false  # bfloat16 in the networks; auto for wherever a CPU has the instructions for it
  compile: false  # torch.compile
  require_gpu: true  # stop a training or inference whose torch cannot use a GPU
  check_disk: true  # refuse to start with too little free space
  resources:  # for the first attempt; each retry asks for as much again
    small: {mem_mb: 2000, minutes: 20}
    download: {mem_mb: 500, minutes: 600}
    data: {mem_mb: 2000, minutes: 120}
    train: {mem_mb: 16000, minutes: 1440}
    infer: {mem_mb: 8000, minutes: 240}
    evaluate: {mem_mb: 4000, minutes: 60}

cluster:
  account: null
  cpu_partition: null
  gpu_partition: null
  gpus: 1  # of a training or inference job; 0 on a cluster that has none
