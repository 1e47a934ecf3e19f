# The Free Spoken Digit Dataset with its published split: every speaker is in both the training and test sets.
defaults: [sounds, _self_]

label_by: '(\d)_[a-z]+_\d+\.wav'
test_by: '_[0-4]\.wav'
