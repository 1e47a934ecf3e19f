task: fit
model: null
backends:
- nest
- brian2
- numba
seed: 0
workers: 1
report: false
network:
  _target_: snnexp.networks.circuits.conditioning.Conditioning
  timestep: 1.0
  learn_on: auto
  duration: 20.0
  rest: 80.0
  lag: 5.0
  max_rate: 200.0
  teacher_rate: 200.0
  w_initial: 0.1
  n_stimuli: 2
  stimulus_size: 40
  pairings: 5
  tests: 2
  noise_rate: 1.0
  drive: 1.2
backend:
  _target_: snnexp.backends.choice.Numba
  precision: float32
dataset: null
