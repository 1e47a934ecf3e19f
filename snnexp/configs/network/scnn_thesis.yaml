# Zanatta's thesis, and NengoDL's MNIST example for the values that the thesis omits.
# The manual lists the departures.
defaults: [scnn, _self_]

layers: conv32s2-conv64s2-pool2-conv128s2-pool2
batch_norm: false
epochs: 10
optimiser: rmsprop
learning_rate: 0.001
anneal: false
weight_decay: 0.0
label_smoothing: 0.0
batch_size: 200
shift: 0.0
rotation: 0.0
zoom: 0.0
tau_m: 20.0
tau_syn: 5.0
tau_refrac: 2.0
duration: 100.0
rest: 100.0
