"""The base class of everything that a config selects: networks, encoders, data sets, backends."""

import inspect
from dataclasses import dataclass, fields
from functools import cache
from typing import Any, ClassVar, Self, dataclass_transform, get_type_hints

import numpy as np
from pydantic import ConfigDict, TypeAdapter, ValidationError

from snnexp.errors import InputError, build_unknown_name_error
from snnexp.utils.docstrings import read_attribute_docstrings

_STRICT = ConfigDict(strict=True, allow_inf_nan=False, arbitrary_types_allowed=True)


class _Docstring:
    """Appends the settings to a class's docstring when it is read, since that parses source."""

    def __init__(self, text: str | None) -> None:
        self._text = inspect.cleandoc(text or "")

    def __get__(self, instance: object, owner: Any) -> str:
        descriptions = owner.get_setting_descriptions().items()
        entries = "".join(f"\n{name}\n    {text}" for name, text in descriptions)
        return f"{self._text}\n\nParameters\n----------{entries}" if entries else self._text


@dataclass_transform(kw_only_default=True)
class Component:
    """A dataclass of settings that are validated against their annotations and stored as JSON.

    A direct subclass defines a group (`class Encoder(Component, group="encoder")`), and its
    subclasses are that group's choices (`class Poisson(Encoder, name="poisson")`). A string literal
    after a field describes that setting in `--help`, `help()` and the manual.
    """

    __dataclass_fields__: ClassVar[dict[str, Any]]
    group: ClassVar[str]
    name: ClassVar[str]
    choices: ClassVar[dict[str, type[Any]]]

    def __init_subclass__(
        cls, group: str = "", name: str = "", abstract: bool = False, **kwargs: Any
    ) -> None:
        super().__init_subclass__(**kwargs)
        docstring: Any = _Docstring(cls.__doc__)
        dataclass(cls, kw_only=True, eq=False, repr=False)
        cls.__doc__ = docstring
        if group:
            cls.group, cls.choices = group, {}
        elif not abstract:
            cls.name = name or cls.__name__
            cls.choices[cls.name] = cls

    def __repr__(self) -> str:
        settings = ", ".join(f"{key}={value!r}" for key, value in self.get_settings().items())
        return f"{type(self).__name__}({settings})"

    def get_settings(self) -> dict[str, Any]:
        """Return the value of each setting, with NumPy scalars converted to Python's."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {k: v.item() if isinstance(v, np.generic) else v for k, v in values.items()}

    @classmethod
    def get_setting_descriptions(cls) -> dict[str, str]:
        """Return each setting's description. A field that only overrides a default inherits it."""
        docstrings: dict[str, str] = {}
        ancestors: Any = reversed(cls.__mro__)
        for ancestor in ancestors:
            if hasattr(ancestor, "__dataclass_fields__"):
                docstrings |= read_attribute_docstrings(ancestor)
        return {field.name: docstrings.get(field.name, "") for field in fields(cls)}

    def validate_parameters(self) -> None:
        """Raise InputError for the first setting that is out of range."""
        cls: Any = type(self)
        for key, value in self.get_settings().items():
            try:
                _build_validators(cls)[key].validate_python(value)
            except ValidationError as error:
                constraint = _format_constraint(error)
                raise InputError(f"{self.group}.{key} {constraint}, not {value!r}.") from None

    def to_config(self) -> dict[str, Any]:
        """Return the plain data from which `from_config` builds an equal component."""
        settings = self.get_settings().items()
        plain = {k: v.to_config() if isinstance(v, Component) else v for k, v in settings}
        return {"name": self.name, "settings": plain}

    @classmethod
    def from_config(cls, choice: "str | dict[str, Any] | Component") -> Self:
        """Return the validated component for a name, a `to_config` dictionary or an instance.

        Only classes that are already imported are found, so a stored config cannot run code.
        """
        component: Any = choice
        if not isinstance(component, cls):
            config = choice if isinstance(choice, dict) else {"name": choice, "settings": {}}
            if config["name"] not in cls.choices:
                raise build_unknown_name_error(cls.group, config["name"], cls.choices)
            component = cls.choices[config["name"]].create(**config["settings"])
        component.validate_parameters()
        return component

    @classmethod
    def create(cls, /, **settings: Any) -> Self:
        """Call the constructor, and suggest the nearest name for a misspelled setting."""
        known = {field.name for field in fields(cls)}
        for key in settings.keys() - known:
            raise build_unknown_name_error(f"{cls.group} setting", key, known)
        return cls(**settings)


def _format_constraint(error: ValidationError) -> str:
    """Return the first violated constraint, and the literals that a union also accepts."""
    first, *others = error.errors()
    literals = (e["ctx"]["expected"] for e in others if e["type"] == "literal_error")
    return " or ".join([first["msg"].removeprefix("Input "), *literals])


@cache
def _build_validators(cls: Any) -> dict[str, TypeAdapter[Any]]:
    hints = get_type_hints(cls, include_extras=True)
    return {field.name: TypeAdapter(hints[field.name], config=_STRICT) for field in fields(cls)}
