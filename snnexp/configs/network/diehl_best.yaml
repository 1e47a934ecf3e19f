# For full data sets on numba: the defaults with more neurons and epochs.
defaults: [diehl, _self_]

n_neurons: 1600
epochs: 2
samples_per_build: 10000
