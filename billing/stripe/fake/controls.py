"""The /_fake routes, through which a test plays the customer, the bank, the Dashboard and the network."""

import copy
import json
import re
from collections.abc import Callable

from account import Account
from faults import KINDS, Fault, Faults
from params import Params
from webhooks import Webhooks
from wire import ApiError, Json, Reply, Request, encode, unknown_route

_COLLECTIONS = {
    "customers": "customer",
    "payment_methods": "payment_method",
    "payment_intents": "payment_intent",
    "setup_intents": "setup_intent",
    "charges": "charge",
    "refunds": "refund",
    "disputes": "dispute",
    "sessions": "checkout.session",
    "events": "event",
}


class Controls:
    def __init__(self, account: Account, faults: Faults, webhooks: Webhooks, log: list[Json]) -> None:
        self._account = account
        self._faults = faults
        self._webhooks = webhooks
        self._log = log

    def handle(self, request: Request) -> Reply:
        try:
            return Reply(200, encode(self._dispatch(request)))
        except ApiError as error:
            return error.reply()

    def _dispatch(self, request: Request) -> Json:
        target = f"{request.method} {request.path.removeprefix('/_fake/')}"
        settings: dict[str, tuple[Callable[[Params], Json], str]] = {
            "GET state": (self._state, ""),
            "POST clock": (self._clock, "now advance"),
            "POST faults": (self._add_fault, "method path kind times milliseconds"),
            "DELETE faults": (self._clear_faults, ""),
            "POST down": (self._down, "down mode"),
            "POST webhook": (self._webhook, "url secret mode"),
            "POST deliver": (self._deliver, "order copies events"),
        }
        if target in settings:
            setting, known = settings[target]
            return setting(_read(request, known))
        actions: list[tuple[str, str, Callable[[Json, Params], Json], str]] = [
            ("POST checkout/ID/complete", "checkout.session", self._complete, "card"),
            ("POST payment_methods/ID", "payment_method", self._set_declines, "declines"),
            ("POST payment_intents/ID/refund", "payment_intent", self._refund, "amount"),
            ("POST payment_intents/ID/dispute", "payment_intent", self._dispute, "amount"),
            ("POST refunds/ID/fail", "refund", self._fail_refund, ""),
            ("POST disputes/ID/close", "dispute", self._close_dispute, "status"),
        ]
        for route, kind, action, known in actions:
            if match := re.fullmatch(route.replace("ID", "([^/]+)"), target):
                with self._account.transaction():
                    return copy.deepcopy(action(self._account.get(kind, match[1]), _read(request, known)))
        raise unknown_route(request)

    def _state(self, _: Params) -> Json:
        with self._account.transaction():
            state = copy.deepcopy({name: self._account.all(kind) for name, kind in _COLLECTIONS.items()})
        return {
            **state,
            "now": self._account.clock.now(),
            "requests": list(self._log),
            "deliveries": list(self._webhooks.deliveries),
            "held": self._webhooks.held(),
        }

    def _clock(self, params: Params) -> Json:
        if ("now" in params) == ("advance" in params):
            raise ApiError("Pass exactly one of now and advance.")
        clock = self._account.clock
        with self._account.transaction():
            if "now" in params:
                clock.set(params.integer("now"))
            else:
                clock.advance(params.integer("advance"))
            self._account.expire_sessions()
        return {"now": clock.now()}

    def _add_fault(self, params: Params) -> Json:
        path = params.optional_text("path") or "/v1"
        if not path.startswith("/v1"):
            raise params.invalid("path", "a prefix that starts with /v1")
        fault = Fault(
            method=params.optional_choice("method", ("GET", "POST")),
            path=path,
            kind=params.choice("kind", KINDS),
            times=params.integer("times", 1, default=1),
            milliseconds=params.integer("milliseconds", 0, 600_000, default=1000),
        )
        self._faults.add(fault)
        return {}

    def _clear_faults(self, _: Params) -> Json:
        self._faults.clear()
        return {}

    def _down(self, params: Params) -> Json:
        mode = params.choice("mode", ("503", "drop"), "503")
        self._faults.outage = mode if params.boolean("down") else None
        return {}

    def _webhook(self, params: Params) -> Json:
        automatic = params.choice("mode", ("auto", "hold"), "auto") == "auto"
        self._webhooks.configure(params.text("url"), params.text("secret"), automatic)
        return {}

    def _deliver(self, params: Params) -> Json:
        reverse = params.choice("order", ("forward", "reverse"), "forward") == "reverse"
        copies = params.integer("copies", 1, 100, default=1)
        with self._account.transaction():
            chosen = [self._account.get("event", id, "events") for id in params.texts("events")]
        results = self._webhooks.deliver(chosen if "events" in params else None, reverse, copies)
        return {"statuses": [result["status"] for result in results], "deliveries": results}

    def _complete(self, session: Json, params: Params) -> Json:
        card = params.choice("card", ("ok", "declines_later"), "ok")
        self._account.complete_session(session, declines_later=card == "declines_later")
        return session

    def _set_declines(self, method: Json, params: Params) -> Json:
        self._account.set_declines(method, params.boolean("declines"))
        return method

    def _refund(self, intent: Json, params: Params) -> Json:
        return self._account.refund(intent, params.optional_integer("amount", 1), {})

    def _dispute(self, intent: Json, params: Params) -> Json:
        return self._account.dispute(intent, params.optional_integer("amount", 1))

    def _fail_refund(self, refund: Json, _: Params) -> Json:
        self._account.fail_refund(refund)
        return refund

    def _close_dispute(self, dispute: Json, params: Params) -> Json:
        self._account.close_dispute(dispute, params.choice("status", ("won", "lost")))
        return dispute


def _read(request: Request, known: str) -> Params:
    try:
        body = json.loads(request.body or b"{}")
    except ValueError:
        body = None
    if not isinstance(body, dict):
        raise ApiError("The body must be a JSON object.")
    return Params(body, known)
