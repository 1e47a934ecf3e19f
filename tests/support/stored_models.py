"""The directory of the models that version 0.1.0 saved, and their expected predictions."""

from pathlib import Path

FORMAT1_MODELS = Path(__file__).parents[1] / "data" / "format1" / "models"
