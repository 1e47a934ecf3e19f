# The Free Spoken Digit Dataset. dataset.path names its directory `recordings`, or a zip file of that.
# Two of the six speakers are tested. spoken_digits_official is the published split.
defaults: [sounds, _self_]

label_by: '(\d)_[a-z]+_\d+\.wav'
group_by: '\d_([a-z]+)_\d+\.wav'
folds: 3
