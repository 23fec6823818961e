# What the user docs of the last release show, and no more. At a release, add what its docs have gained.
# Arguments are written as in a definition. Every other entry is a list of names.

arguments:
  calibrate_rcps: lower, upper, truth, epsilon=0.1, delta=0.05, bound="wsr", groups=None, *, seed=0
  calibration_metrics: mean, std, truth
  conformalize: model, y, truth, *, geometry, groups=None, epsilon=0.1, delta=0.05, bound="wsr",
    procedure="scaled", within="body", domain=None, batch_size=1, seed=0
  decompose: samples, eps=0.0
  load_study: path
  ssim: images, truth, data_range=1.0
  upper_bound: losses, delta, bound, *, seed=0
  A.adjoint: y
  A.fbp: y
  conformal.reconstruct: y, *, geometry=None, truth=None, check_views=None
  fit.apply: lower, upper
  recalibrated.save: out
  study.calibrate: source, truth=None, *, geometry=None, pixel_mm=None, groups=None, method=None,
    epsilon=None, delta=None, bound=None, procedure=None, within=None, slices_per_patient=None,
    centre_bin=None, every=1, angles=None, rows=None, keep_rings=False, out=None, progress=None, scan=None,
    size=None
  study.evaluate: source, *, scan=None, size=None, method=None, pixel_mm=None, groups=None,
    slices_per_patient=None, out=None, progress=None
  study.measure: source, mask, method=None, *, geometry=None, pixel_mm=None, slice_mm=None, scan=None,
    size=None
  study.reconstruct: source, out=None, *, method=None, formats="nifti", centre_bin=None, mask=None,
    save_samples=False, geometry=None, pixel_mm=None, slice_mm=None, truth=None, groups=None, progress=None,
    every=1, angles=None, rows=None, keep_rings=False, check_views=None, scan=None, size=None
  study.sample: source, method=None, *, geometry=None, pixel_mm=None, slice_mm=None, draws=None, seed=None,
    scan=None, size=None
  Geometry: size, pixel_mm, angles_degrees, bins=None, bin_mm=None, centre_bin=None, source_mm=None,
    detector_mm=None, offset_mm=(0.0, 0.0)
  Geometry.from_astra: proj_geom, vol_geom
  Geometry.from_deepinv: physics, pixel_mm=None
  Geometry.describe: self
  Geometry.turned: self, degrees
  Geometry.with_size: self, size
  Geometry.with_views: self, views
  Projector: geometry
  ImageMethod.reconstruct: self, measurement
  IntervalMethod.intervals: self, measurement
  Latents: seeds, device="cpu", z_mm=None
  Latents.normal: self, *shape
  Sampler.compilable: self
  Sampler.condition: self, measurement
  Sampler.count_steps: self, slices
  Sampler.draw: self, condition, latents
  Sampler.make_optimizers: self
  Sampler.sample: self, condition, index, latents
  Sampler.train_step: self, step
  Step.descend: self, name, loss, rate=None, clip=None

attributes:
  ctuq: Batch Geometry ImageMethod IntervalMethod Latents Measurement Projector Sampler Step Untrained
  geometry: size pixel_mm angles_degrees bins bin_mm centre_bin source_mm detector_mm offset_mm shape field_mm
    axis_bin_mm radius_mm arc_degrees
  A: __call__ to
  conformal: geometry tables
  study: methods settings tables
  recalibrated: methods path reconstruct settings tables
  evaluation: sweep nodules slices
  evaluation.slices: rows left_out skipped
  result: maps notes regions skipped summary resumed unit
  parts: mean aleatoric epistemic predictive
  fit: lam n_units risk risk_bound
  Sampler: members
  Latents: __len__
  step: number total slices optimizers
  step.slices: take
  batch: sinogram fbp scanner truth fine
  measurement: sinogram fbp scanner
  measurement.scanner: project backproject fbp noise_level size shape

keys:
  result.maps: mean epistemic aleatoric predictive lower upper
  scores: rmsce mace ma sharpness nll crps cs is mace_interval
  conformal.tables: rcps
  recalibrated.tables: rcps
  reconstruct_json: void delta within scope other_calibrations scan
  chest.methods: fbp crps
  general.methods: fbp tv crps

# A command's flags, and their choices.
commands:
  run: '--accept-models --configfile --data --dry-run --out --over --set --slurm --splits'
  inspect: '--angles --centre --csv --keep-rings --rows'
  reconstruct: '--angles --centre --check-views --every --format --keep-rings --mask --method --no-check-views
    --out --rows --save-samples --set --size both dicom nifti'
  calibrate: '--angles --bound --centre --data --delta --epsilon --every --keep-rings --method --out --over
    --rows --set --size --slices-per-patient --within body crc hb hoeffding image wsr'
  evaluate: '--data --method --out --over --set --size --slices-per-patient'
  score: '--alpha --bound --delta --eps --epsilon --hu --method --no-figures --out --procedure --range --seed
    additive crc entrywise hb hoeffding krcps scaled tissue wsr'
  pack: '--also --calibrated-on --method --out'

# Those of config.yaml, by section.
settings:
  "": seed
  data: source path splits size slices_per_patient train_slices domain
  data.patients: validation calibration test
  data.phantoms: patients slices size texture slab
  download: folder archives base_url catalogue attempts
  scan: kind views arc_degrees snr_db beam source_mm detector_mm angles_degrees bins bin_mm centre_bin
    field_mm noise photons oversample arcs_degrees linearisation
  ensemble: seeds samples eps alpha coherent
  methods.tv: weight iterations tolerance highest withheld_views enabled
  methods.fbpconvnet: widths patch epochs steps batch_size crop learning_rate weight_decay decay_rate
    zero_start enabled
  methods.dps: widths critic_widths patch latents batch_norm epochs steps batch_size crop learning_rate
    critic_learning_rate weight_decay critic_steps gradient_penalty drift_penalty warm_steps
    warm_learning_rate averaging anchor centre_critic enabled
  methods.crps: widths patch latents heads stage_steps iterations batch_size crop learning_rate weight_decay
    region_weight varied_texture temperature pool_slices pool_steps gradient_input robust last_move
    muon varied_acquisition any_object enabled
  methods.crps_shared: widths patch latents heads stage_steps iterations batch_size crop learning_rate
    weight_decay region_weight varied_texture temperature pool_slices pool_steps gradient_input robust
    last_move muon varied_acquisition any_object enabled
  methods.binary: widths patch material rounds iterations systematic_errors steps batch_size learning_rate
    weight_decay coherence_pixels enabled
  methods.mc_dropout: widths patch steps batch_size crop learning_rate weight_decay muon dropout power enabled
  methods.deep_ensemble: widths patch steps batch_size crop learning_rate weight_decay muon beta enabled
  methods.quantile: widths patch steps batch_size crop learning_rate weight_decay muon alpha power enabled
  methods.diffusion: widths patch steps batch_size crop learning_rate weight_decay muon most_noise least_noise
    sampling_steps iterations draws enabled
  methods.primal_dual: widths patch dual_width stage_steps batch_size crop joint_steps joint_batch_size
    learning_rate weight_decay muon alpha power pool_slices pool_steps enabled
  rcps: epsilon delta bound fallback_bound procedure procedures groups blocks within
  shift: kinds false_alarm noise_factor
  shift.metal: material diameter_mm separation_mm offset_mm photons kvp
  shift.lesion: diameter_mm contrast_hu
  nodules: enabled diameters_mm annotations slabs slab_diameters_mm
  comparison: leaderboard toolbox_pixels ablation divisions
  compute: data_jobs inference_jobs threads batch_slices batch_draws checkpoint_minutes validations
    mixed_precision compile require_gpu check_disk
  compute.resources: small.mem_mb small.minutes download.mem_mb download.minutes data.mem_mb data.minutes
    train.mem_mb train.minutes infer.mem_mb infer.minutes evaluate.mem_mb evaluate.minutes
  cluster: account cpu_partition gpu_partition gpus

# In a study, and in what the other commands write. `smoke` has no slabs, so its nodules.csv lacks the columns
# volume_n, volume_bias, volume_coverage and volume_width, which the docs show too.
columns:
  inspect.csv: patient series file z rows cols pixel_mm mean_hu status
  study/summary/cost.csv: method trainings parameters steps ssim_pred body_mace metal_ratio metal_auroc
    training_seconds
  study/summary/division_risks.csv: test_risk
  study/summary/rules.csv: rule jobs seconds longest_seconds peak_mb
  study/summary/skipped.csv: file reason
  study/summary/timing.csv: method training_seconds seconds_per_slice
  study/tables/calibration.csv: method member region rmsce mace ma sharpness nll crps cs is mace_interval
  study/tables/claims.csv: method claim source published measured verdict rule note name
  study/tables/cost.csv: method trainings parameters steps ssim_pred body_mace metal_ratio metal_auroc
  study/tables/differences.csv: metric first first_member second second_member difference low high n_patients
    interval
  study/tables/divisions.csv: method region procedure bound epsilon delta divisions mean_risk risk_p5 risk_p95
    max_risk above_epsilon
  study/tables/inventions.csv: method slices in_mean in_sample
  study/tables/leaderboard.csv: method ssim_pred ssim_pred_low ssim_pred_high psnr psnr_low psnr_high rmse_hu
    rmse_hu_low rmse_hu_high body_mace body_mace_low body_mace_high test_risk test_risk_low test_risk_high
    mean_width_hu mean_width_hu_low mean_width_hu_high additive_width_hu additive_width_hu_low
    additive_width_hu_high nodule_contrast_kept nodule_contrast_kept_low nodule_contrast_kept_high
    nodule_miss_rate nodule_miss_rate_low nodule_miss_rate_high metal_rmse_hu metal_rmse_hu_low
    metal_rmse_hu_high metal_auroc metal_auroc_low metal_auroc_high body_rmse_hu body_rmse_hu_low
    body_rmse_hu_high body_width_hu body_width_hu_low body_width_hu_high body_risk body_risk_low
    body_risk_high diameter_coverage diameter_coverage_low diameter_coverage_high
  study/tables/nodules.csv: method kind diameter_mm n contrast_kept bias_hu miss_rate mean_hu_coverage
    mean_hu_width diameter_coverage diameter_width_mm raw_miss_rate raw_mean_hu_coverage raw_mean_hu_width
    diameter_error_mm
  study/tables/quantities.csv: method quantity bound status lambda n_units n coverage width raw_coverage
    raw_width
  study/tables/rcps.csv: method procedure bound epsilon delta n_units lambda lambda_hu test_risk_before
    test_risk mean_width_hu status chosen n_needed miss_lung miss_soft_tissue miss_bone miss_worst_block
    body_width_hu uncut_width_hu mean_width_before_hu lesion_bound miss_lesion body_risk
  study/tables/recalibration.csv: method std_ratio body_mace test_risk mean_width_hu
  study/tables/shift.csv: method shift uncertainty ratio auroc miss_rate miss_rate_near flagged flagged_clean
    false_alarm rmse_away_hu
  study/tables/ssim.csv: method member ssim_pred ssim_min ssim_max ssim_avg psnr rmse_hu collapse_ratio
    collapse_ratio_ideal spread_skill collapsed residual sample_residual
  study/tables/toolbox.csv: method metric pixels ours toolbox
  study/data/index.csv: patient series file z rows cols pixel_mm mean_hu status patient_from
  study/data/slices.csv: patient series file z rows cols pixel_mm mean_hu status frame split
  score/summary/images.csv: image file patient split
  score/tables/calibration.csv: method member region rmsce mace ma sharpness nll crps cs is mace_interval
  score/tables/decomposition.csv: region
  score/tables/rcps.csv: method procedure bound epsilon delta n_units lambda lambda_hu test_risk_before
    test_risk mean_width_hu status chosen n_needed miss_lung miss_soft_tissue miss_bone miss_worst_block
    body_width_hu uncut_width_hu mean_width_before_hu
  score/tables/ssim.csv: method member ssim_pred ssim_min ssim_max ssim_avg psnr rmse_hu collapse_ratio
    collapse_ratio_ideal spread_skill collapsed residual sample_residual
  reconstruct/regions.csv: region quantity estimate lower upper truth slices patient series promise name
    guaranteed
  reconstruct/skipped.csv: file frame reason
  reconstruct/summary.csv: file method ssim miss_rate mean_width_hu shift_score flagged threshold rmse_hu
    patient series frame z other_measurement folder peak_row peak_column peak_x_mm peak_y_mm guaranteed
    no_guarantee_reason body_miss_rate body_width_hu estimated_rmse_hu reference_noise_hu viewer_patient
    viewer_series viewer_slice
  calibrate/tables/rcps.csv: method procedure bound epsilon delta n_units lambda lambda_hu status chosen
    n_needed test_risk_before test_risk mean_width_hu calibration_risk_before calibration_risk
    calibration_width_hu calibration_body_risk calibration_body_width_hu risk_of_old_rule
  evaluate/tables/nodules.csv: scan.views method kind diameter_mm n contrast_kept bias_hu miss_rate
    mean_hu_coverage mean_hu_width diameter_coverage diameter_width_mm raw_miss_rate raw_mean_hu_coverage
    raw_mean_hu_width diameter_error_mm
  evaluate/tables/sweep.csv: scan.views method ssim_pred psnr mace mean_width_hu test_risk rmse_hu body_mace
    body_rmse_hu body_width_hu body_risk nodule_contrast_kept nodule_miss_rate diameter_coverage
    diameter_error_mm guaranteed miss_lesion flagged
