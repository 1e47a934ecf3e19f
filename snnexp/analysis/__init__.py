"""Scores, controls and spike statistics, computed from simulation results."""
