task: evaluate
model: finished/model.npz
backends:
- nest
- brian2
- numba
seed: 0
workers: 1
report: false
network:
  name: diamond
  settings:
    backend:
      name: numba
      settings:
        precision: float32
    seed: 0
    timestep: 1.0
    encoder:
      name: regular
      settings: {}
    workers: 1
    duration: 40.0
    rest: 40.0
    epochs: 3
    min_showings: 0
    samples_per_build: 120
    vote: count
    verbose: true
    neuron: lif
    synapse: exponential
    neuron_parameters: null
    n_receptors: 20
    metric: auto
    standardize: auto
    response: nearest
    n_active: 8
    reach: 0.8
    receptor_cluster: 2
    projection_cluster: 2
    association_cluster: 4
    n_noise: 60
    noise_weight: 0.1
    max_rate: 400.0
    input_weight: 0.6
    max_input_delay: 3.0
    projection_inhibition: 0.02
    projection_inhibition_p: 0.4
    association_inhibition: 0.06
    association_inhibition_p: 1.0
    rule: balanced
    plastic_p: 1.0
    learning_rate: 0.1
    tau_stdp: 12.0
    w_initial: 0.002
    w_max: 0.01
    teacher_weight: 1.5
    teacher_inhibition: 0.0
    test_gain: 100.0
backend:
  _target_: snnexp.backends.choice.Numba
  precision: float32
dataset:
  name: iris
  settings:
    n_train: null
    n_test: null
    classes: null
    folds: 5
    fold: 0
    validate: false
    split_seed: 0
    test_seen: false
