# Schmuker, Pfeil and Nawrot 2014, with the hardware configuration of the authors' code, which
# produced the published results.
defaults: [schmuker, _self_]

n_receptors: 10
metric: manhattan
standardize: false
response: range
duration: 1000.0
rest: 100.0
min_showings: 0
receptor_cluster: 6
projection_cluster: 7
local_cluster: 6
association_cluster: 8
inhibitory_cluster: 8
connection_p: 0.5
balanced_fan_in: true
min_rate: 20.0
max_rate: 70.0
tau_syn: 10.0 # chosen on validation data: the chip's own value is not published
input_weight: 0.0025
local_weight: 0.0035
local_inhibition: 0.002
inhibitory_weight: 0.0025
association_inhibition: 0.015
clear: false
w_max: 0.005
initial_level: 6.5
initial_spread: 3.5
reward: 5.0
punishment: 5.0
correction: 0.0
eligible_rate: 25.0
graded: false
