"""The notation of `network.layers`, such as conv32k5s2-pool2-dense128."""

import re
from typing import NamedTuple

from snnexp.errors import InputError

_NUMBER = r"[1-9]\d{0,4}"
_CONV_TOKEN = re.compile(
    rf"(?P<kind>conv)(?P<size>{_NUMBER})(k(?P<kernel>{_NUMBER}))?(s(?P<stride>{_NUMBER}))?"
    r"(p(?P<padding>\d{1,4}))?"
)
_POOL_OR_DENSE_TOKEN = re.compile(rf"(?P<kind>pool|dense(?=\d))(?P<size>{_NUMBER})?")


class LayerSpec(NamedTuple):
    """One token of `network.layers`."""

    kind: str
    size: int = 0  # filters, neurons, or pool width; a pool of 0 covers the whole image
    kernel: int = 3
    stride: int = 1
    padding: int | None = None  # None: "same" padding


def parse_layers(layers: str) -> list[LayerSpec]:
    """Return the specification of each "-"-separated token of `layers`."""
    specs: list[LayerSpec] = []
    for token in layers.split("-") if layers else ():
        if not (match := _CONV_TOKEN.fullmatch(token) or _POOL_OR_DENSE_TOKEN.fullmatch(token)):
            raise InputError(
                f"network.layers has '{token}', which is not a layer. Join tokens with '-': "
                "conv32, conv32k5s2p0 (kernel, stride, padding), pool2, pool, dense128."
            )
        numbers = {k: int(v) for k, v in match.groupdict().items() if v and k != "kind"}
        if specs and specs[-1].kind == "dense" and match["kind"] != "dense":
            raise InputError(f"network.layers has '{token}' after a dense layer.")
        specs.append(LayerSpec(match["kind"], **numbers))
    return specs
