"""Python's types for the document's schemas: a model in a reply, and a typed dict in a request."""

import keyword
import sys
import textwrap
from dataclasses import dataclass, field
from typing import Literal

from openapi_python_client.parser.properties import LiteralEnumProperty, ModelProperty
from openapi_python_client.parser.properties.list_property import ListProperty
from openapi_python_client.parser.properties.protocol import PropertyProtocol as Property
from openapi_python_client.parser.properties.union import UnionProperty
from openapi_python_client.schema.untrusted_string import UntrustedString

Module = Literal["types", "params"]
SCALARS = {
    "AnyProperty": "Any",
    "BooleanProperty": "bool",
    "DateProperty": "datetime.date",
    "DateTimeProperty": "datetime.datetime",
    "FileProperty": "Content",
    "FloatProperty": "float",
    "IntProperty": "int",
    "NoneProperty": "None",
    "StringProperty": "str",
    "UuidProperty": "str",
}


@dataclass
class Field:
    key: str
    type: str
    required: bool
    description: str

    @property
    def name(self) -> str:
        return f"{self.key}_" if keyword.iskeyword(self.key) else self.key

    @property
    def type_or_none(self) -> str:
        return self.type if self.required or self.type.endswith("None") else f"{self.type} | None"


@dataclass
class Shape:
    description: str
    fields: list[Field] = field(default_factory=list)

    @property
    def has_keyword(self) -> bool:
        return any(it.name != it.key for it in self.fields)


class Shapes:
    """Collects the classes that the annotations it has given out refer to."""

    def __init__(self, models: list[ModelProperty]) -> None:
        self._models = {model.class_info.name: model for model in models}
        self.classes: dict[Module, dict[str, Shape]] = {"types": {}, "params": {}}

    def annotation(self, prop: Property, module: Module, prefix: str = "") -> str:
        is_reply = module == "types"
        if isinstance(prop, ModelProperty):
            # Where the parser meets a reference before its target, it keeps a copy that has no fields.
            prop = self._models[prop.class_info.name]
        match prop:
            case UnionProperty():
                members = {self.annotation(it, module, prefix) for it in prop.inner_properties}
                return " | ".join(sorted(members, key=lambda it: (it == "None", it)))
            case ListProperty():
                item = self.annotation(prop.inner_property, module, prefix)
                return f"list[{item}]" if is_reply else f"Sequence[{item}]"
            case LiteralEnumProperty():
                # A later server may know more values.
                return f"Literal{sorted(prop.values, key=str)} | str"
            case ModelProperty() if not properties(prop) and prop.additional_properties:
                value = self.annotation(prop.additional_properties, module, prefix)
                return f"dict[str, {value}]" if is_reply else f"Mapping[str, {value}]"
            case ModelProperty():
                return prefix + self._add(prop, module)
        kind = type(prop).__name__
        return SCALARS.get(kind) or sys.exit(f"skipped: '{text(prop.name)}' is a {kind}, which has no type")

    def field(self, prop: Property, module: Module, prefix: str = "") -> Field:
        description = text(prop.description) or next((text(it.description) for it in members(prop)), "")
        return Field(text(prop.name), self.annotation(prop, module, prefix), prop.required, description)

    def add_unused(self) -> None:
        """Such as errors. A page is an iterator instead, and a form of files a mapping."""
        for model in self._models.values():
            is_used = any(model.class_info.name in classes for classes in self.classes.values())
            if not (is_used or page_item(model) or model.is_multipart_body):
                self.annotation(model, "types")

    def _add(self, model: ModelProperty, module: Module) -> str:
        name = str(model.class_info.name)
        if name not in self.classes[module]:
            shape = self.classes[module][name] = Shape(text(model.data.description))
            shape.fields = [self.field(prop, module) for prop in properties(model)]
        return name


def properties(model: ModelProperty) -> list[Property]:
    return [*(model.required_properties or []), *(model.optional_properties or [])]


def members(prop: Property) -> list[Property]:
    return prop.inner_properties if isinstance(prop, UnionProperty) else []


def page_item(prop: Property) -> Property | None:
    fields = {text(it.name): it for it in properties(prop)} if isinstance(prop, ModelProperty) else {}
    items = fields.get("items")
    return (
        items.inner_property
        if fields.keys() == {"items", "next"} and isinstance(items, ListProperty)
        else None
    )


def text(value: UntrustedString | None) -> str:
    return value.get_untrusted_value() if value else ""


def docstring(content: str, indent: int) -> str:
    """Lines that begin with spaces are items of a list. The others are wrapped as paragraphs."""
    escaped = content.replace("\\", "\\\\").replace('"""', '\\"\\"\\"')
    lines = []
    for paragraph in escaped.split("\n\n"):
        for item in paragraph.split("\n") if paragraph.startswith("Args:") else [" ".join(paragraph.split())]:
            hanging = " " * 8 if item.startswith(" ") else ""
            lines += textwrap.wrap(item, 102 - indent, subsequent_indent=hanging, break_long_words=False)
        lines.append("")
    body = "\n".join(lines).strip()
    end = "\n" if "\n" in body else " " if body.endswith('"') else ""
    return textwrap.indent(f'"""{body}{end}"""', " " * indent) if body else ""
