"""The sections of each HTML page."""
