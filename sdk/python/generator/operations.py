"""A method's signature and body for each of the document's operations."""

import sys
from dataclasses import dataclass, field

from openapi_python_client.parser import GeneratorData
from openapi_python_client.parser.bodies import BodyType
from openapi_python_client.parser.openapi import Endpoint
from openapi_python_client.parser.properties import ModelProperty
from openapi_python_client.parser.properties.file import FileProperty
from openapi_python_client.parser.properties.list_property import ListProperty
from openapi_python_client.parser.properties.protocol import PropertyProtocol as Property
from openapi_python_client.parser.responses import NONE_SOURCE

from shapes import Shapes, page_item, properties, text

# The transport sets these.
MANAGED = {"cursor", "limit", "Idempotency-Key", "Anser-Tenant"}


@dataclass
class Method:
    name: str
    summary: str
    positional: list[str] = field(default_factory=list)
    keywords: list[str] = field(default_factory=list)
    # The typed dict whose fields are further keywords.
    fields: str | None = None
    notes: dict[str, str] = field(default_factory=dict)
    # The arguments of its `Call`, and the method of the transport that makes it.
    call: list[str] = field(default_factory=list)
    sender: str = "call"
    reply: str | None = None
    returns: str = "None"

    @property
    def parameters(self) -> str:
        keywords = ["*", *self.keywords] if self.keywords else []
        fields = [f"**fields: Unpack[{self.fields}]"] if self.fields else []
        return ", ".join(["self", *self.positional, *["/"] * bool(self.positional), *keywords, *fields])

    @property
    def description(self) -> str:
        notes = [f"    {name}: {' '.join(note.split())}" for name, note in self.notes.items() if note]
        return "\n\n".join([self.summary, "\n".join(["Args:", *notes]) if notes else ""])


def operations(parsed: GeneratorData, shapes: Shapes) -> list[Method]:
    methods = []
    for endpoint in (it for tag in parsed.endpoint_collections_by_tag.values() for it in tag.endpoints):
        method = Method(endpoint.name, f"{text(endpoint.summary)}\n\n{text(endpoint.description)}".strip())
        for add in [add_path, add_body, add_query, add_reply, add_headers]:
            add(method, endpoint, shapes)
        methods.append(method)
    if len({method.name for method in methods}) < len(methods):
        sys.exit("skipped: two operations have the same name")
    return methods


def add_path(method: Method, endpoint: Endpoint, shapes: Shapes) -> None:
    path = text(endpoint.path)
    for prop in endpoint.path_parameters:
        argument = shapes.field(prop, "params")
        method.positional.append(f"{argument.name}: {argument.type}")
        method.notes[argument.name] = argument.description
        path = path.replace(f"{{{prop.python_name}}}", f"{{segment({argument.name})}}")
    method.call += [repr(endpoint.method.upper()), ("f" if "{" in path else "") + repr(path)]


def add_body(method: Method, endpoint: Endpoint, shapes: Shapes) -> None:
    if not endpoint.bodies:
        return
    # Where there is a choice, a form can carry all that the other kinds can.
    body = max(endpoint.bodies, key=lambda it: it.body_type == BodyType.FILES)
    if body.body_type == BodyType.FILES and isinstance(body.prop, ModelProperty):
        (part,) = (it for it in properties(body.prop) if holds_files(it))
        others = [shapes.field(it, "params", "params.") for it in properties(body.prop) if it is not part]
        method.positional.append("files: Mapping[str, Content]")
        method.notes["files"] = "Bytes or a local file, by the path that each is to have."
        for it in others:
            method.keywords.append(f"{it.name}: {it.type_or_none}" + ("" if it.required else " = None"))
            method.notes[it.name] = it.description
        as_json = "{" + ", ".join(f"{it.key!r}: {it.name}" for it in others) + "}"
        method.call.append(f"upload=Upload.form({text(part.name)!r}, files, {as_json}, progress)")
    elif body.body_type == BodyType.CONTENT:
        method.positional.append("content: Content")
        method.notes["content"] = f"Bytes or a local file, of the type {text(body.content_type)}."
        method.call.append(f"upload=Upload([content], {text(body.content_type)!r}, progress)")
    elif body.body_type != BodyType.JSON:
        sys.exit(f"skipped: {endpoint.name} has a body of the type {text(body.content_type)}")
    elif (annotation := shapes.annotation(body.prop, "params", "params.")).startswith("params."):
        method.fields = annotation
        method.call.append("json=fields")
    else:
        method.positional.append(f"body: {annotation}")
        method.call.append("json=body")
    if body.body_type != BodyType.JSON:
        method.keywords.append("progress: Progress | None = None")


def holds_files(prop: Property) -> bool:
    return isinstance(prop, ListProperty) and isinstance(prop.inner_property, FileProperty)


def add_query(method: Method, endpoint: Endpoint, shapes: Shapes) -> None:
    arguments = [
        shapes.field(it, "params") for it in endpoint.query_parameters if text(it.name) not in MANAGED
    ]
    for it in arguments:
        method.keywords.append(f"{it.name}: {it.type_or_none}" + ("" if it.required else " = None"))
        method.notes[it.name] = it.description
    query = {it.key: it.name for it in arguments}
    if any(text(it.name) == "limit" for it in endpoint.query_parameters):
        method.keywords.append("page_size: int | None = None")
        query["limit"] = "page_size"
    if query:
        method.call.append("query={" + ", ".join(f"{key!r}: {name}" for key, name in query.items()) + "}")


def add_reply(method: Method, endpoint: Endpoint, shapes: Shapes) -> None:
    response, *others = [it for it in endpoint.responses.patterns if it.status_code.pattern < "400"]
    if any(it.prop.get_type_string() != response.prop.get_type_string() for it in others):
        sys.exit(f"skipped: {endpoint.name} has replies of several types")
    if response.status_code.pattern == "101":
        method.sender, method.returns = "connect", "AbstractAsyncContextManager[AsyncWebSocketSession]"
    elif response.source == NONE_SOURCE:
        method.sender = "send"
    elif isinstance(response.prop, FileProperty):
        method.sender, method.returns = "download", "AsyncGenerator[bytes, None]"
    elif item := page_item(response.prop):
        method.reply = shapes.annotation(item, "types", "types.")
        method.sender, method.returns = "items", f"AsyncIterator[{method.reply}]"
    else:
        method.reply = method.returns = shapes.annotation(response.prop, "types", "types.")


def add_headers(method: Method, endpoint: Endpoint, shapes: Shapes) -> None:
    names = {text(it.name) for it in endpoint.header_parameters + endpoint.cookie_parameters}
    if names - MANAGED:
        sys.exit(f"skipped: {endpoint.name} has the headers {', '.join(sorted(names - MANAGED))}")
    # The server keeps replies by credential, so a public route keeps none.
    if "Idempotency-Key" in names and endpoint.requires_security:
        if method.sender == "items":
            # It only reads, and a key would get the first page again for each later one.
            method.call.append("only_reads=True")
        else:
            method.keywords.append("idempotency_key: str | None = None")
            method.call.append("idempotency_key=idempotency_key or new_key()")
