# Diehl and Cook 2015, with the constants of the released code.
defaults:
  - diehl
  - _self_
  - override /encoder@_global_.encoder: poisson

n_neurons: 400
epochs: 3
timestep: 0.5
duration: 350.0
rest: 150.0
tabular: false
norm: sum
rate: 63.75
weight_norm: 78.0
initial_weights: uniform
max_input_delay: 10.0
min_spikes: 5
max_repeats: 30
excitation: 10.4
direct_inhibition: true # as in the code, inhibition arrives one step after a spike
inhibition: 17.0
e_rev_inhibition: -100.0
clear: false
rule: triplet
potentiation: 0.01
depression: 0.0001
anneal: null
v_thresh: -72.0
tau_refrac: 0.0 # the code does not hold the voltage after a spike
theta_initial: 20.0
theta_plus: 0.05
tau_theta: 1.0e+7
n_label: null
