"""Reads the docstrings of class attributes, which Python itself discards."""

import ast
import inspect
from contextlib import suppress
from functools import cache
from itertools import pairwise
from textwrap import dedent


@cache
def read_attribute_docstrings(cls: type) -> dict[str, str]:
    """Return the string literal that follows each annotated attribute in the body of `cls`.

    The result is empty if the source of `cls` is unavailable.
    """
    docstrings = {}
    with suppress(OSError, TypeError, SyntaxError):
        definition = ast.parse(dedent(inspect.getsource(cls))).body[0]
        for statement, following in pairwise(getattr(definition, "body", [])):
            match statement, following:
                case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                    docstrings[name] = " ".join(text.split())
    return docstrings
