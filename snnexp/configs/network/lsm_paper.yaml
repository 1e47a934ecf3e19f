# The column of Maass, Natschläger and Markram (2002), with a read-out that has no memory.
defaults: [lsm, _self_]

grid: [15, 3, 3]
timestep: 0.1
input_inhibition: 0.0
history: false
