"""The `expand` parameter, which replaces ids in a reply with the objects they name."""

import copy

from account import Account
from wire import ApiError, Json

_EXPANDABLE = {
    "charge": ("customer", "payment_intent"),
    "checkout.session": ("customer", "payment_intent", "setup_intent"),
    "dispute": ("charge", "payment_intent"),
    "payment_intent": ("customer", "latest_charge", "payment_method"),
    "payment_method": ("customer",),
    "refund": ("charge", "payment_intent"),
    "setup_intent": ("customer", "payment_method"),
}


def _kind_of(field: str) -> str:
    return field.removeprefix("latest_")


def check(paths: list[str], kind: str, is_list: bool) -> None:
    """Needs no object, so that a bad path is refused before the request acts."""
    for path in paths:
        fields = path.split(".")
        if len(fields) > 4:
            raise ApiError(f"You cannot expand more than 4 levels of a property. Property: {path}")
        if is_list and fields.pop(0) != "data":
            raise ApiError(f"This property cannot be expanded ({path}). Try 'data.{path}' instead.")
        owner = kind
        for field in fields:
            if field not in _EXPANDABLE.get(owner, ()):
                raise ApiError(f"This property cannot be expanded ({path}).")
            owner = _kind_of(field)


def expanded(account: Account, item: Json, paths: list[str]) -> Json:
    item = copy.deepcopy(item)
    for path in paths:
        _expand(account, item, path.split("."))
    return item


def _expand(account: Account, item: Json | None, fields: list[str]) -> None:
    if item is None or not fields:
        return
    field, *rest = fields
    if isinstance(item[field], str):
        item[field] = copy.deepcopy(account.get(_kind_of(field), item[field]))
    for child in item[field] if field == "data" else [item[field]]:
        _expand(account, child, rest)
