"""The /v1 endpoints. Each validates all of its parameters before it changes anything."""

import operator
import re
from collections.abc import Callable
from dataclasses import dataclass

import expansion
import money
import objects
from account import Account
from clock import DAY
from params import Params
from wire import ApiError, Failed, Json, Request, unknown_route

# Stripe's test tokens, and whether the card made from each declines.
_TEST_CARDS = {"pm_card_visa": False, "pm_card_chargeCustomerFail": True}
_METHOD_TYPES = "payment_method_types allowed_payment_method_types"
_PAGING = "created limit starting_after"
_BOUNDS = {"gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}


@dataclass(frozen=True)
class Call:
    account: Account
    params: Params
    path: str
    # The kind of object that the endpoint returns, and the id in its path if there is one.
    kind: str
    id: str

    def named(self, kind: str) -> Json:
        """The object named by the parameter that is called after its kind."""
        return self.account.get(kind, self.params.text(kind), kind)

    def optional_id(self, kind: str) -> str | None:
        return self.named(kind)["id"] if kind in self.params else None


def retrieve(call: Call) -> Json:
    return call.account.get(call.kind, call.id)


def list_page(call: Call) -> Json:
    params = call.params
    limit = params.integer("limit", 1, 100, default=10)
    items = sorted(call.account.all(call.kind), key=lambda item: item["created"])[::-1]
    if "starting_after" in params:
        cursor = call.account.get(call.kind, params.text("starting_after"), "starting_after")
        items = items[items.index(cursor) + 1 :]
    for owner in ("customer", "payment_intent", "charge"):
        if id := call.optional_id(owner):
            items = [item for item in items if item[owner] == id]
    if params.is_object("created"):
        created = params.child("created", " ".join(_BOUNDS))
        bounds = [(within, created.integer(name)) for name, within in _BOUNDS.items() if name in created]
    else:
        bounds = [(operator.eq, params.integer("created"))] if "created" in params else []
    items = [item for item in items if all(within(item["created"], time) for within, time in bounds)]
    return {"object": "list", "data": items[:limit], "has_more": len(items) > limit, "url": call.path}


def create_customer(call: Call) -> Json:
    params = call.params
    email = params.optional_text("email", 512)
    if email and not re.fullmatch(r"[^@\s]+@[^@\s]+", email):
        raise ApiError(f"Invalid email address: {email}", code="email_invalid", param="email")
    customer = objects.customer(call.account.clock.now())
    customer.update(_labels(params), name=params.optional_text("name", 256), email=email)
    return call.account.add(customer)


def create_session(call: Call) -> Json:
    params, now = call.params, call.account.clock.now()
    mode = params.choice("mode", ("payment", "setup"))
    _check_method_types(params)
    session = objects.checkout_session(now, mode)
    session.update(
        customer=call.optional_id("customer"),
        success_url=_url(params, "success_url"),
        cancel_url=_url(params, "cancel_url") if "cancel_url" in params else None,
        client_reference_id=params.optional_text("client_reference_id", 200),
        currency=money.read_currency(params) if "currency" in params else None,
        expires_at=params.integer("expires_at", now + 30 * 60, now + DAY, default=now + DAY),
        metadata=params.metadata(),
    )
    for name in ("setup_intent_data",) if mode == "payment" else ("line_items", "payment_intent_data"):
        if name in params:
            raise ApiError(f"You cannot pass `{name}` in `{mode}` mode.", param=name)
    if mode == "payment":
        total, currency = _total(params, session["currency"])
        session.update(amount_subtotal=total, amount_total=total, currency=currency)
        data = params.child("payment_intent_data", "description metadata setup_future_usage")
        usage = data.optional_choice("setup_future_usage", ("off_session", "on_session"))
        intent_data = _labels(data) | {"setup_future_usage": usage}
    else:
        if "payment_method_types" not in params:
            params.require("currency")
        intent_data = _labels(params.child("setup_intent_data", "description metadata"))
    call.account.open_session(session, intent_data)
    return session


def create_payment_intent(call: Call) -> Json:
    params, account = call.params, call.account
    amount, currency = params.integer("amount", 1), money.read_currency(params)
    money.check_charge(amount, currency, "amount")
    _check_method_types(params)
    confirm = params.boolean("confirm", False)
    params.optional_choice("off_session", ("true", "false", "one_off", "recurring"))
    # No card here ever asks for authentication, so this has no effect.
    params.boolean("error_on_requires_action", False)
    for name in ("off_session", "error_on_requires_action"):
        if name in params and not confirm:
            raise ApiError(f"`{name}` can only be passed when `confirm` is true.", param=name)
    intent = objects.payment_intent(account.clock.now(), amount, currency)
    intent.update(
        _labels(params),
        customer=call.optional_id("customer"),
        automatic_payment_methods=_automatic_methods(params),
    )
    if not confirm and "payment_method" not in params:
        return account.add(intent)
    method = call.named("payment_method")
    if method["customer"] is None or method["customer"] != intent["customer"]:
        message = f"The PaymentMethod {method['id']} is not attached to the Customer you supplied."
        raise Failed(message, param="payment_method")
    intent.update(payment_method=method["id"], status="requires_confirmation")
    account.add(intent)
    if confirm:
        account.confirm(intent, method)
    return intent


def attach(call: Call) -> Json:
    customer = call.named("customer")["id"]
    if call.id in _TEST_CARDS:
        return call.account.new_card(customer, _TEST_CARDS[call.id])
    method = retrieve(call)
    if method["customer"] is None:
        raise Failed("This PaymentMethod was detached or used without being saved, and cannot be used again.")
    if method["customer"] != customer:
        raise Failed("The payment method you provided has already been attached to a customer.")
    return method


def detach(call: Call) -> Json:
    method = retrieve(call)
    call.account.detach(method)
    return method


def create_refund(call: Call) -> Json:
    params = call.params
    reason = params.optional_choice("reason", ("duplicate", "fraudulent", "requested_by_customer"))
    fields = {"metadata": params.metadata(), "reason": reason}
    return call.account.refund(call.named("payment_intent"), params.optional_integer("amount", 1), fields)


def _labels(params: Params) -> Json:
    return {"description": params.optional_text("description", 1000), "metadata": params.metadata()}


def _url(params: Params, key: str) -> str:
    url = params.text(key)
    if not re.fullmatch(r"https?://[^\s/]\S*", url):
        raise params.invalid(key, "a valid URL", "url_invalid")
    return url


def _check_method_types(params: Params) -> None:
    for name in _METHOD_TYPES.split():
        if name in params and "card" not in params.texts(name):
            raise params.invalid(name, "a list that includes card, the only type that the fake has")


def _automatic_methods(params: Params) -> Json | None:
    if "automatic_payment_methods" not in params:
        return None
    automatic = params.child("automatic_payment_methods", "enabled allow_redirects")
    enabled = automatic.boolean("enabled")
    if enabled and "payment_method_types" in params:
        raise ApiError("You may only specify one of: automatic_payment_methods, payment_method_types.")
    redirects = automatic.choice("allow_redirects", ("always", "never"), "always")
    return {"enabled": enabled, "allow_redirects": redirects}


def _total(params: Params, currency: str | None) -> tuple[int, str]:
    """The sum of a Checkout session's lines, and their one currency."""
    params.require("line_items")
    lines = params.children("line_items", "price_data quantity")
    if len(lines) > 100:
        raise params.invalid("line_items", "at most 100 lines")
    total = 0
    for line in lines:
        line.require("price_data")
        price = line.child("price_data", "currency product_data unit_amount")
        product = price.child("product_data", "name description metadata")
        product.text("name")
        _labels(product)
        currency = currency or money.read_currency(price)
        if money.read_currency(price) != currency:
            raise price.invalid("currency", f"{currency}, like the rest of the session")
        total += price.integer("unit_amount") * line.integer("quantity", 1)
    assert currency is not None, "a form cannot encode an empty array"
    money.check_charge(total, currency, "line_items")
    return total, currency


# Method and path, the kind of object returned, the handler, and its parameters besides `expand`.
_ROUTES: list[tuple[str, str, Callable[[Call], Json], str]] = [
    ("POST /v1/customers", "customer", create_customer, "name email description metadata"),
    ("GET /v1/customers/ID", "customer", retrieve, ""),
    (
        "POST /v1/checkout/sessions",
        "checkout.session",
        create_session,
        "mode customer currency line_items payment_intent_data setup_intent_data success_url cancel_url "
        f"client_reference_id metadata expires_at {_METHOD_TYPES}",
    ),
    ("GET /v1/checkout/sessions/ID", "checkout.session", retrieve, ""),
    ("GET /v1/setup_intents/ID", "setup_intent", retrieve, ""),
    (
        "POST /v1/payment_intents",
        "payment_intent",
        create_payment_intent,
        "amount currency customer payment_method confirm off_session error_on_requires_action description "
        f"metadata automatic_payment_methods {_METHOD_TYPES}",
    ),
    ("GET /v1/payment_intents/ID", "payment_intent", retrieve, ""),
    ("GET /v1/payment_intents", "payment_intent", list_page, f"customer {_PAGING}"),
    ("GET /v1/payment_methods/ID", "payment_method", retrieve, ""),
    ("POST /v1/payment_methods/ID/attach", "payment_method", attach, "customer"),
    ("POST /v1/payment_methods/ID/detach", "payment_method", detach, ""),
    ("GET /v1/charges/ID", "charge", retrieve, ""),
    ("POST /v1/refunds", "refund", create_refund, "payment_intent amount reason metadata"),
    ("GET /v1/refunds/ID", "refund", retrieve, ""),
    ("GET /v1/refunds", "refund", list_page, f"payment_intent charge {_PAGING}"),
    ("GET /v1/disputes/ID", "dispute", retrieve, ""),
    ("GET /v1/disputes", "dispute", list_page, f"payment_intent charge {_PAGING}"),
]


def dispatch(account: Account, request: Request, form: Json) -> Json:
    for route, kind, handler, known in _ROUTES:
        if match := re.fullmatch(route.replace("ID", "(?P<id>[^/]+)"), f"{request.method} {request.path}"):
            params = Params(form, f"{known} expand")
            paths = params.texts("expand")
            expansion.check(paths, kind, is_list=handler is list_page)
            result = handler(Call(account, params, request.path, kind, match.groupdict().get("id", "")))
            return expansion.expanded(account, result, paths)
    raise unknown_route(request)
