# For the timing codes: a presentation within the 20 ms STDP window, and a time step that resolves
# which neuron reaches its threshold first.
defaults: [diehl, _self_]

timestep: 0.05
duration: 20.0
rest: 10.0
weight_norm: 1.2
w_max: 2.4
potentiation: 0.05
