"""The objects of one Stripe account, the changes they go through and the events those raise."""

import copy
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import money
import objects
from clock import Clock
from wire import ApiError, Failed, Json


class Account:
    """Use only inside `transaction`."""

    def __init__(self, clock: Clock, publish: Callable[[Json], None]) -> None:
        self.clock = clock
        self._publish = publish
        self._lock = threading.Lock()
        self._objects: dict[str, dict[str, Json]] = {}
        self._declining: set[str] = set()
        # By Checkout session: the fields of the payment intent that paying will create.
        self._intent_data: dict[str, Json] = {}
        self._request: Json | None = None

    @contextmanager
    def transaction(self, request: Json | None = None) -> Iterator[None]:
        """Exclusive access, brought up to date with the clock. Events name `request` as their cause."""
        with self._lock:
            self.expire_sessions()
            self._request = request
            try:
                yield
            finally:
                self._request = None

    def add(self, item: Json) -> Json:
        self._objects.setdefault(item["object"], {})[item["id"]] = item
        return item

    def all(self, kind: str) -> list[Json]:
        """In order of creation."""
        return list(self._objects.get(kind, {}).values())

    def get(self, kind: str, id: str, param: str = "id") -> Json:
        """An unknown id is a 404 in the path, and a 400 in a parameter."""
        item = self._objects.get(kind, {}).get(id)
        if item is None:
            status = 404 if param == "id" else 400
            raise ApiError(f"No such {kind}: '{id}'", status=status, code="resource_missing", param=param)
        return item

    def emit(self, type: str, subject: Json, previous: Json | None = None) -> None:
        self._publish(self.add(objects.event(self.clock.now(), type, subject, self._request, previous)))

    def new_card(self, customer: str | None, declines: bool) -> Json:
        method = self.add(objects.payment_method(self.clock.now(), "0341" if declines else "4242"))
        method["customer"] = customer
        self.set_declines(method, declines)
        return method

    def set_declines(self, method: Json, declines: bool) -> None:
        if declines:
            self._declining.add(method["id"])
        else:
            self._declining.discard(method["id"])

    def detach(self, method: Json) -> None:
        customer = method["customer"]
        if customer is None:
            raise Failed("The payment method you provided is not attached to a customer.")
        method["customer"] = None
        self.emit("payment_method.detached", method, {"customer": customer})

    def confirm(self, intent: Json, method: Json) -> None:
        paid = method["id"] not in self._declining
        charge = self.add(objects.charge(self.clock.now(), intent, method, paid))
        intent["latest_charge"] = charge["id"]
        if not paid:
            error = objects.decline(charge, method)
            intent.update(status="requires_payment_method", payment_method=None, last_payment_error=error)
            self.emit("payment_intent.payment_failed", intent)
            raise Failed(status=402, payment_intent=copy.deepcopy(intent), **error)
        intent.update(status="succeeded", payment_method=method["id"], amount_received=intent["amount"])
        self.emit("payment_intent.succeeded", intent)

    def open_session(self, session: Json, intent_data: Json) -> None:
        self.add(session)
        if session["mode"] == "payment":
            self._intent_data[session["id"]] = intent_data
        else:
            setup = objects.setup_intent(self.clock.now()) | intent_data | {"customer": session["customer"]}
            session["setup_intent"] = self.add(setup)["id"]

    def complete_session(self, session: Json, declines_later: bool) -> None:
        if session["status"] != "open":
            raise Failed(f"This Checkout Session is {session['status']}.")
        customer = session["customer"]
        method = self.new_card(customer, declines=False)
        if session["mode"] == "payment":
            intent = objects.payment_intent(self.clock.now(), session["amount_total"], session["currency"])
            intent.update(self._intent_data.pop(session["id"]), customer=customer)
            if intent["setup_future_usage"] is None:
                method["customer"] = None
            self.confirm(self.add(intent), method)
            session.update(payment_intent=intent["id"], payment_status="paid")
        else:
            setup = self.get("setup_intent", session["setup_intent"])
            setup.update(status="succeeded", payment_method=method["id"])
            self.emit("setup_intent.succeeded", setup)
        self.set_declines(method, declines_later)
        payer = self.get("customer", customer) if customer else {}
        details = {"email": payer.get("email"), "name": payer.get("name")}
        session.update(status="complete", url=None, customer_details=details)
        self.emit("checkout.session.completed", session)

    def expire_sessions(self) -> None:
        for session in self.all("checkout.session"):
            if session["status"] == "open" and session["expires_at"] <= self.clock.now():
                session.update(status="expired", url=None)
                if session["setup_intent"]:
                    self.get("setup_intent", session["setup_intent"])["status"] = "canceled"
                self.emit("checkout.session.expired", session)

    def refund(self, intent: Json, amount: int | None, fields: Json) -> Json:
        """Refunds `amount`, or all that is left."""
        charge = self._paid_charge(intent)
        currency = charge["currency"]
        if any(d["charge"] == charge["id"] and not d["is_charge_refundable"] for d in self.all("dispute")):
            message = f"Charge {charge['id']} has been charged back; cannot issue a refund."
            raise Failed(message, code="charge_disputed")
        left = charge["amount"] - charge["amount_refunded"]
        if left == 0:
            raise Failed(f"Charge {charge['id']} has already been refunded.", code="charge_already_refunded")
        amount = left if amount is None else amount
        money.check_step(amount, currency, "amount")
        if amount > left:
            raise Failed(
                f"Refund amount ({money.display(amount, currency)}) is greater than "
                f"unrefunded amount on charge ({money.display(left, currency)})",
                param="amount",
            )
        refund = self.add(objects.refund(self.clock.now(), charge, amount) | fields)
        previous = {"amount_refunded": charge["amount_refunded"]}
        charge.update(amount_refunded=charge["amount_refunded"] + amount, refunded=amount == left)
        self.emit("refund.created", refund)
        self.emit("charge.refunded", charge, previous)
        return refund

    def fail_refund(self, refund: Json) -> None:
        if refund["status"] != "succeeded":
            raise Failed(f"Refund {refund['id']} has already failed.")
        refund.update(status="failed", failure_reason="expired_or_canceled_card")
        charge = self.get("charge", refund["charge"])
        charge.update(amount_refunded=charge["amount_refunded"] - refund["amount"], refunded=False)
        self.emit("refund.updated", refund, {"status": "succeeded"})
        self.emit("refund.failed", refund)

    def dispute(self, intent: Json, amount: int | None) -> Json:
        """Disputes `amount`, or the whole charge whatever has been refunded."""
        charge = self._paid_charge(intent)
        if charge["disputed"]:
            raise Failed(f"Charge {charge['id']} has already been disputed.")
        amount = charge["amount"] if amount is None else amount
        if amount > charge["amount"]:
            raise Failed("The disputed amount is greater than the charge.", param="amount")
        charge["disputed"] = True
        dispute = self.add(objects.dispute(self.clock.now(), charge, amount))
        self._adjust_balance(dispute, -amount)
        self.emit("charge.dispute.created", dispute)
        self.emit("charge.dispute.funds_withdrawn", dispute)
        return dispute

    def close_dispute(self, dispute: Json, status: str) -> None:
        if dispute["status"] != "needs_response":
            raise Failed(f"Dispute {dispute['id']} is already closed.")
        won = status == "won"
        dispute.update(status=status, is_charge_refundable=won)
        if won:
            self._adjust_balance(dispute, dispute["amount"])
        self.emit("charge.dispute.closed", dispute)
        if won:
            self.emit("charge.dispute.funds_reinstated", dispute)

    def _adjust_balance(self, dispute: Json, amount: int) -> None:
        dispute["balance_transactions"].append(objects.dispute_adjustment(self.clock.now(), dispute, amount))

    def _paid_charge(self, intent: Json) -> Json:
        if intent["status"] != "succeeded":
            raise Failed(f"This PaymentIntent ({intent['id']}) does not have a successful charge.")
        return self.get("charge", intent["latest_charge"])
