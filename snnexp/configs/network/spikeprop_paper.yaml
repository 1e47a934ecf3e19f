# Bohte, Kok and La Poutré 2002, on iris. The manual lists the departures.
defaults: [spikeprop, _self_]

duration: 50.0
rest: 70.0
fields: 12
field_width: 0.667
n_hidden: 10
n_inhibitory: 1
terminals: 16
max_delay: 16.0
optimiser: sgd
learning_rate: 0.001 # a departure, for a threshold of 1; the published 0.01 is for weights of another scale
batch_size: 1
jitter: 0.0
revival: 0.0
