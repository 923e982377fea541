"""What a /v1 request passes through on its way to an endpoint: the log, faults, the API key, idempotency."""

import re
import time
from dataclasses import replace

import endpoints
from account import Account
from faults import Fault, Faults
from idempotency import Keys
from objects import new_id
from params import parse_form
from wire import ApiError, Failed, Json, Reply, Request, encode


class Pipeline:
    def __init__(self, account: Account, faults: Faults) -> None:
        # An entry has all its keys from the start, so it can be read while its request is in progress.
        self.log: list[Json] = []
        self._account = account
        self._faults = faults
        self._keys = Keys(account.clock)

    def handle(self, request: Request) -> Reply | None:
        """None means that the connection is to be dropped."""
        entry: Json = {
            "id": new_id("req"),
            "time": self._account.clock.now(),
            "method": request.method,
            "path": request.path,
            "params": None,
            "idempotency_key": request.idempotency_key,
            "fault": None,
            "replayed": False,
            "status": None,
        }
        self.log.append(entry)
        reply: Reply | None
        try:
            reply = self._admit(request, entry)
        except ApiError as error:
            reply = error.reply()
        if reply is None:
            return None
        entry["status"] = reply.status
        if entry["fault"] == "lose_reply":
            return None
        return replace(reply, headers=reply.headers | {"Request-Id": entry["id"]})

    def _admit(self, request: Request, entry: Json) -> Reply | None:
        if outage := self._faults.outage:
            entry["fault"] = "down"
            if outage == "drop":
                return None
            raise ApiError("The API is temporarily unavailable.", status=503, type="api_error")
        if not re.fullmatch(r"Bearer sk_test_\S+", request.authorization):
            raise ApiError("Invalid API key: send 'Authorization: Bearer sk_test_...'.", status=401)
        form = entry["params"] = parse_form(request.query.encode() + b"&" + request.body)

        fault = self._faults.take(request.method, request.path)
        entry["fault"] = fault.kind if fault else None
        if entry["fault"] == "rate_limit":
            limited = ApiError("Request rate limit exceeded.", status=429, code="rate_limit")
            return limited.reply({"Stripe-Rate-Limited-Reason": "global-rate"})

        key = request.idempotency_key if request.method == "POST" else None
        if key is None:
            return self._execute(request, form, fault, entry["id"])
        claimed = False
        outcome = None
        try:
            if stored := self._keys.claim(key, request.path, form):
                entry["replayed"] = True
                return replace(stored, headers=stored.headers | {"Idempotent-Replayed": "true"})
            claimed = True
            outcome = self._execute(request, form, fault, entry["id"])
            return outcome
        finally:
            if claimed:
                self._keys.release(key, outcome)
            elif fault and fault.kind != "lose_reply":
                # The request never reached an endpoint, so the fault waits for one that does.
                self._faults.put_back(fault)
                entry["fault"] = None

    def _execute(self, request: Request, form: Json, fault: Fault | None, request_id: str) -> Reply:
        """Returns an outcome to record under the idempotency key, and raises a refusal not to record."""
        kind = fault.kind if fault else None
        if fault and kind == "delay":
            time.sleep(fault.milliseconds / 1000)
        if kind == "error_500":
            return _server_error()
        with self._account.transaction({"id": request_id, "idempotency_key": request.idempotency_key}):
            try:
                reply = Reply(200, encode(endpoints.dispatch(self._account, request, form)))
            except Failed as error:
                reply = error.reply()
        return _server_error() if kind == "error_500_after_acting" else reply


def _server_error() -> Reply:
    error = ApiError("An unknown error occurred.", status=500, type="api_error")
    return error.reply({"Stripe-Should-Retry": "false"})
