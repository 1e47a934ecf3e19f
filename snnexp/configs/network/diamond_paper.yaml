# Diamond, Nowotny and Schmuker 2016, the large model, with the constants of the authors' code.
# The authors trained on 100 samples a class. Weights only grow, so long runs saturate them.
defaults: [diamond, _self_]

n_receptors: 100
metric: manhattan
standardize: false
response: linear
reach: 0.8
duration: 84.0
rest: 36.0
min_showings: 0
receptor_cluster: 30
projection_cluster: 30
association_cluster: 30
n_noise: 250
noise_weight: 0.2
continuous_noise: true
truncate_intervals: true
max_rate: 168.0
input_weight: 0.4
max_input_delay: 30.0
projection_inhibition: 0.02
projection_inhibition_p: 0.4
association_inhibition: 0.06
association_inhibition_p: 0.7
rule: published
plastic_p: 0.5
learning_rate: 0.01
tau_stdp: 2.0
w_initial: 0.01
w_max: 0.2
teacher_weight: 0.2
teacher_inhibition: 0.4
test_gain: 1.0
