"""The shape of each Stripe object when it is new, with every field that async-stripe requires."""

import copy
import secrets

from clock import DAY
from wire import Json

API_VERSION = "2026-09-30.endive"


def new_id(prefix: str) -> str:
    return f"{prefix}_{secrets.token_hex(12)}"


def _new(kind: str, prefix: str, now: int) -> Json:
    return {"id": new_id(prefix), "object": kind, "created": now, "livemode": False}


def _nulls(names: str) -> Json:
    return dict.fromkeys(names.split())


def _copied(source: Json, names: str) -> Json:
    return {name: copy.deepcopy(source[name]) for name in names.split()}


def customer(now: int) -> Json:
    return {
        **_new("customer", "cus", now),
        **_nulls("address currency default_source description email name phone shipping"),
        "balance": 0,
        "delinquent": False,
        "metadata": {},
    }


def payment_method(now: int, last4: str) -> Json:
    return {
        **_new("payment_method", "pm", now),
        "billing_details": _nulls("address email name phone"),
        "card": {
            "brand": "visa",
            "country": "US",
            "exp_month": 12,
            "exp_year": 2099,
            "funding": "credit",
            "last4": last4,
        },
        "customer": None,
        "metadata": {},
        "type": "card",
    }


def checkout_session(now: int, mode: str) -> Json:
    base = _new("checkout.session", "cs_test", now)
    return {
        **base,
        **_nulls("amount_subtotal amount_total cancel_url client_reference_id currency customer"),
        **_nulls("customer_details payment_intent setup_intent success_url"),
        "automatic_tax": {"enabled": False, "liability": None, "status": None},
        "custom_fields": [],
        "custom_text": _nulls("after_submit shipping_address submit terms_of_service_acceptance"),
        "expires_at": now + DAY,
        "metadata": {},
        "mode": mode,
        "payment_method_types": ["card"],
        "payment_status": "unpaid" if mode == "payment" else "no_payment_required",
        "shipping_options": [],
        "status": "open",
        "url": f"https://checkout.stripe.invalid/c/pay/{base['id']}",
    }


def setup_intent(now: int) -> Json:
    return {
        **_new("setup_intent", "seti", now),
        **_nulls("cancellation_reason customer description last_setup_error next_action payment_method"),
        "metadata": {},
        "payment_method_types": ["card"],
        "status": "requires_payment_method",
        "usage": "off_session",
    }


def payment_intent(now: int, amount: int, currency: str) -> Json:
    base = _new("payment_intent", "pi", now)
    return {
        **base,
        **_nulls("automatic_payment_methods canceled_at cancellation_reason customer description"),
        **_nulls("last_payment_error latest_charge next_action payment_method setup_future_usage"),
        "amount": amount,
        "amount_capturable": 0,
        "amount_received": 0,
        "capture_method": "automatic_async",
        "client_secret": new_id(f"{base['id']}_secret"),
        "confirmation_method": "automatic",
        "currency": currency,
        "metadata": {},
        "payment_method_types": ["card"],
        "status": "requires_payment_method",
    }


def charge(now: int, intent: Json, method: Json, paid: bool) -> Json:
    base = _new("charge", "ch", now)
    return {
        **base,
        **_copied(intent, "amount currency customer description metadata"),
        **_copied(method, "billing_details"),
        "amount_captured": intent["amount"] if paid else 0,
        "amount_refunded": 0,
        "captured": paid,
        "disputed": False,
        "failure_code": None if paid else "card_declined",
        "failure_message": None if paid else "Your card was declined.",
        "outcome": {"type": "authorized" if paid else "issuer_declined"},
        "paid": paid,
        "payment_intent": intent["id"],
        "payment_method": method["id"],
        "payment_method_details": {"type": "card", **_copied(method, "card")},
        "receipt_url": f"https://pay.stripe.invalid/receipts/{base['id']}" if paid else None,
        "refunded": False,
        "status": "succeeded" if paid else "failed",
    }


def decline(charge: Json, method: Json) -> Json:
    return {
        "type": "card_error",
        "code": charge["failure_code"],
        "decline_code": "generic_decline",
        "message": charge["failure_message"],
        "charge": charge["id"],
        "payment_method": copy.deepcopy(method),
    }


def refund(now: int, charge: Json, amount: int) -> Json:
    return {
        "id": new_id("re"),
        "object": "refund",
        "created": now,
        **_copied(charge, "currency payment_intent"),
        "amount": amount,
        "charge": charge["id"],
        "metadata": {},
        "reason": None,
        "status": "succeeded",
    }


def dispute(now: int, charge: Json, amount: int) -> Json:
    return {
        **_new("dispute", "du", now),
        **_copied(charge, "currency payment_intent"),
        "amount": amount,
        "balance_transactions": [],
        "charge": charge["id"],
        "enhanced_eligibility_types": [],
        "evidence": {"enhanced_evidence": {}},
        "evidence_details": {
            "due_by": now + 7 * DAY,
            "enhanced_eligibility": {},
            "has_evidence": False,
            "past_due": False,
            "submission_count": 0,
        },
        "is_charge_refundable": False,
        "metadata": {},
        "reason": "fraudulent",
        "status": "needs_response",
    }


def dispute_adjustment(now: int, dispute: Json, amount: int) -> Json:
    return {
        "id": new_id("txn"),
        "object": "balance_transaction",
        "created": now,
        "amount": amount,
        "available_on": now,
        "balance_type": "payments",
        "currency": dispute["currency"],
        "fee": 0,
        "fee_details": [],
        "net": amount,
        "reporting_category": "dispute" if amount < 0 else "dispute_reversal",
        "source": dispute["id"],
        "status": "available",
        "type": "adjustment",
    }


def event(now: int, type: str, subject: Json, request: Json | None, previous: Json | None) -> Json:
    data = {"object": copy.deepcopy(subject)}
    if previous:
        data["previous_attributes"] = previous
    return {
        **_new("event", "evt", now),
        "api_version": API_VERSION,
        "data": data,
        "pending_webhooks": 1,
        "request": request or _nulls("id idempotency_key"),
        "type": type,
    }
