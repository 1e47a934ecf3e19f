# Tissue tiles have no fixed orientation or centre. Their low contrast needs more spikes than digits.
defaults: [scnn, _self_]

layers: conv16k4s2p1-conv32s2-conv64s2-conv64s2-pool
epochs: 100
patience: 50
learning_rate: 0.005
smoothing: 0.08
shift: 0.125
rotation: 0.0
zoom: 0.0
flips: true
stain: 0.1
grain: 0.1
tau_m: 20.0
duration: 120.0
rest: 80.0
input_rate: 300.0
n_calibration: 400
