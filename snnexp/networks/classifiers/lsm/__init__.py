"""The liquid state machine."""
