"""A feed-forward network that classifies by spike times, and two training methods."""
