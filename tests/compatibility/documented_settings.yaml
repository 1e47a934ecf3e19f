# The settings of each choice in version 0.1.0, as `snnexp GROUP=CHOICE --cfg job` lists them.
network:
  association: timestep duration rest epochs min_showings samples_per_build vote neuron synapse
    neuron_parameters n_receptors metric standardize response n_active reach learn_on lag max_rate
    teacher_rate w_initial test_gain
  braitenberg: timestep episodes interval tau_output time_limit blind farthest max_rate saturation
    weight search_weight inhibition bias full_speed_rate
  conditioning: timestep learn_on duration rest lag max_rate teacher_rate w_initial n_stimuli
    stimulus_size pairings tests noise_rate drive
  diamond: timestep duration rest epochs min_showings samples_per_build vote neuron synapse
    neuron_parameters n_receptors metric standardize response n_active reach receptor_cluster
    projection_cluster association_cluster n_noise noise_weight max_rate input_weight
    max_input_delay projection_inhibition projection_inhibition_p association_inhibition
    association_inhibition_p rule plastic_p learning_rate tau_stdp w_initial w_max teacher_weight
    teacher_inhibition test_gain
  diehl: timestep duration rest epochs min_showings samples_per_build vote neuron synapse
    neuron_parameters n_neurons norm rate weight_norm w_max initial_weights max_input_delay
    min_spikes max_repeats excitation inhibition e_rev_inhibition clear rule potentiation depression
    anneal v_thresh theta_initial theta_plus tau_theta n_label
  evolution: timestep duration rest epochs min_showings samples_per_build vote fields field_width
    window n_hidden terminals max_delay tau initial_spread outputs early late mutation step
    delay_step offspring parents batch_size
  grasp: timestep episodes interval tau_output time_limit blind learn_on epochs joints duration ball
    progress_cells finger_cells joint_cells max_rate weight
  lane: timestep episodes interval tau_output time_limit blind speed tightest noise events_per_spike
    weight falloff gain
  lsm: timestep duration rest epochs min_showings samples_per_build vote channels replay max_rate
    neuron synapse neuron_parameters grid reach recurrence fan_in input_inhibition input_weight
    drive tau_state moments history ridge
  lsm_forecast: timestep neuron synapse neuron_parameters grid reach recurrence fan_in
    input_inhibition input_weight drive tau_state window radius train_share
  lsnn: timestep duration rest epochs min_showings samples_per_build vote channels replay max_rate
    window n_neurons adaptive adaptation tau_adaptation tau_m tau_refrac drive recurrence draws
    batch_size learning_rate dampening target_rate rate_penalty weight_decay dropout
  masquelier: n_afferents pattern_share pattern_length pattern_frequency jitter noise_rate timestep
    seconds threshold initial_weight pairing a_plus depression_ratio tau_plus tau_minus
  nef: timestep duration n_neurons synapse readout tau_m tau_refrac peak_rates intercepts noise
    function amplitude frequency
  nef_integrator: timestep duration n_neurons synapse readout tau_m tau_refrac peak_rates intercepts
    noise amplitude
  nef_oscillator: timestep duration n_neurons synapse readout tau_m tau_refrac peak_rates intercepts
    noise amplitude frequency
  rate_table: timestep learn_on w_initial reward rates duration
  reward: timestep learn_on shuffle_reward trials test_trials n_patterns n_inputs rates group_size
    duration rest initial_weight drive noise inhibition margin critic_rate
  schmuker: timestep duration rest epochs min_showings samples_per_build vote neuron synapse
    neuron_parameters n_receptors metric standardize response n_active reach receptor_cluster
    projection_cluster local_cluster association_cluster inhibitory_cluster connection_p min_rate
    max_rate tau_syn input_weight local_weight local_inhibition inhibitory_weight
    association_inhibition clear w_max initial_level initial_spread reward punishment correction
    eligible_rate graded
  scnn: timestep duration rest epochs min_showings samples_per_build vote layers batch_norm
    activation baseline optimiser learning_rate anneal weight_decay label_smoothing batch_size
    validation patience smoothing noise shift rotation zoom flips stain grain tau_m tau_syn
    tau_refrac rate rate_gain input_rate neurons_per_class n_calibration diseased
  spikeprop: timestep duration rest epochs min_showings samples_per_build vote fields field_width
    window n_hidden terminals max_delay tau initial_spread outputs early late batch_size optimiser
    learning_rate jitter min_slope revival n_inhibitory
  synfire: timestep n_groups group_size weight delay background background_weight excitatory_rate
    inhibitory_rate sizes spreads trials
  window: timestep learn_on w_initial reward reach spacing burst interval
backend:
  brian2: ""
  nest: ""
  numba: precision
  spinnaker: virtual host spalloc_server spalloc_user board_version neurons_per_core
    time_scale_factor
dataset:
  arrays: n_train n_test classes folds fold validate split_seed test_seen path features label split
    group_by class_names
  events: n_train n_test classes folds fold validate split_seed test_seen path label_by test_by
    group_by crop pool start duration step sensor
  grasps: n_train n_test classes folds fold validate split_seed test_seen per_grasp scatter
  images: n_train n_test classes folds fold validate split_seed test_seen path size colour group_by
  iris: n_train n_test classes folds fold validate split_seed test_seen
  kather: n_train n_test classes folds fold validate split_seed test_seen path size by_slide
  mnist: n_train n_test classes folds fold validate split_seed test_seen path
  mnist5k: n_train n_test classes folds fold validate split_seed test_seen
  motions: n_train n_test classes folds fold validate split_seed test_seen path delimiter decimal
    encoding sheet missing_marks label split group_by ignore categorical keep missing
  sounds: n_train n_test classes folds fold validate split_seed test_seen path label_by test_by
    group_by duration bands lowest highest decibels
  spikes: n_train n_test classes folds fold validate split_seed test_seen path delimiter decimal
    encoding sheet missing_marks bins start duration label split group_by layout trial neuron time
    time_unit trials_path epoch reader
  table: n_train n_test classes folds fold validate split_seed test_seen path delimiter decimal
    encoding sheet missing_marks label split group_by ignore categorical keep missing
  xor: n_train n_test classes folds fold validate split_seed test_seen
encoder:
  binary: window
  filter: tau
  first_spike: strength
  gamma: order
  latency: strength floor
  phase: strength floor cycles
  poisson: ""
  population: size width
  rank_order: strength floor
  regular: ""
  synchrony: size period
rule:
  covariance: learning_rate unit_rate forgetting span
  hebb: learning_rate unit_rate forgetting
  hebb_decay: learning_rate unit_rate forgetting decay
  post_gated: learning_rate unit_rate forgetting threshold
  pre_gated: learning_rate unit_rate forgetting threshold
  reward_stdp: window pairing A_plus A_minus tau_plus tau_minus mu_plus mu_minus per_pre per_post
    per_second tau_eligibility tau_baseline learning_rate
  sampling: tau_eligibility tau_baseline learning_rate temperature prior_mean prior_precision
    theta_min theta_max reward_gain max_gradient tau_gradient tau_rise tau_fall
  stdp: window pairing A_plus A_minus tau_plus tau_minus mu_plus mu_minus per_pre per_post
    per_second
