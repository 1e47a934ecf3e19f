# The authors' small demo, which Zanatta's thesis describes: the teacher inhibits nothing.
defaults: [diamond_paper, _self_]

n_receptors: 50
reach: 1.1
duration: 140.0
rest: 60.0
n_noise: 60
association_inhibition_p: 0.5
tau_stdp: 10.0
w_max: 0.3
teacher_inhibition: 0.0
