# IBM's DVS128 Gesture with its published split. dataset.path names the directory `DvsGesture`.
# A sample is the first 1.5 s of a gesture, as 300 frames of 16 x 16 pixels.
defaults: [events, _self_]

group_by: 'user(\d+)'
pool: 8
duration: 1500.0
step: 5.0
