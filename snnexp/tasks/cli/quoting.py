"""Quoting the override values that Hydra's grammar rejects, such as paths with accents."""

import os
import re

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException

PATH_KEY = re.compile(r"\+{0,2}([\w.]+[._])?(path|dir|directory|model|args)")
KEY = re.compile(r"\+{0,2}\w[\w.]*")


def quote_text_value(argument: str, is_sweep: bool) -> str:
    """Return `argument`, with its value quoted if it is a path or non-ASCII text that needs it.

    In a sweep, commas separate values, unless the whole value is an existing path or a directory.
    """
    key, _, value = argument.partition("=")
    is_path = bool(PATH_KEY.fullmatch(key))
    is_text = is_path or (KEY.fullmatch(key) and not value.isascii())
    if not is_text or not value or value[0] in "'\"[{":
        return argument
    is_existing = os.path.exists(value)  # noqa: PTH110  (Path.exists raises for a long value)
    is_single = is_path and (not is_sweep or key.startswith("hydra.") or is_existing)
    try:
        override = OverridesParser.create().parse_override(argument)
        if not (is_single and override.is_sweep_override()):
            return argument
    except HydraException:
        pass
    values = [value] if is_single or not is_sweep else value.split(",")
    return f"{key}={','.join(QuotedString(text, Quote.double).with_quotes() for text in values)}"
