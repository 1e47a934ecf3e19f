"""Gymnasium environments for closed-loop networks. Lengths are in metres."""

from snnexp.environments.arena import Arena
from snnexp.environments.hand import Hand
from snnexp.environments.road import Road

__all__ = ["Arena", "Hand", "Road"]
