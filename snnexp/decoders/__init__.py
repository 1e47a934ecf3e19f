"""Decoders, which convert spikes to predictions and measurements."""

from snnexp.decoders.vote import NO_ANSWER, LabelVote, VoteRule, label_neurons

__all__ = ["NO_ANSWER", "LabelVote", "VoteRule", "label_neurons"]
