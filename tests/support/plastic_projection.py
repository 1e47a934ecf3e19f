"""A small plastic network for the engines' tests."""


def build_plastic_projection(sim, n_pre, n_post, rule=None, weight=0.5):
    sources = sim.Population(n_pre, sim.SpikeSourceArray(spike_times=[1.0]))
    cells = sim.Population(n_post, sim.IF_curr_exp())
    rule = rule or sim.SpikePairRule()
    synapse = sim.STDPMechanism(rule, sim.AdditiveWeightDependence(), weight=weight)
    return sim.Projection(sources, cells, sim.AllToAllConnector(), synapse)
