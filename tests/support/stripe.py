"""The fake in billing/stripe/fake, whose README lists the controls."""

import subprocess
import sys
import uuid
from pathlib import Path
from urllib.parse import urlsplit

from support import calendar
from support.api import Client
from support.waiting import PATIENCE, until

WEBHOOK_SECRET = "whsec_for_tests"


class FakeStripe:
    def __enter__(self):
        command = [sys.executable, "-B", Path(__file__).parents[2] / "billing/stripe/fake"]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        url = self.process.stdout.readline().strip()
        self.port = urlsplit(url).port
        self.settings = {
            "stripe_url": url,
            "stripe_secret_key": "sk_test_for_tests",
            "stripe_webhook_secret": WEBHOOK_SECRET,
        }
        return self

    def __exit__(self, *_):
        self.process.communicate(timeout=PATIENCE)

    def control(self, path, /, **body):
        return Client(self).post(f"/_fake/{path}", body).expect()

    def all(self, kind):
        return Client(self).get("/_fake/state").expect()[kind]

    def follow(self, server, mode="auto"):
        """Take the server's time, and send it the events."""
        self.control("clock", now=calendar.now_at(server))
        self.control("webhook", url=f"{server.url}/api/v1/stripe/webhook", secret=WEBHOOK_SECRET, mode=mode)

    def fill_in(self, url, card="ok"):
        (session,) = (it for it in self.all("sessions") if it["url"] == url)
        return self.control(f"checkout/{session['id']}/complete", card=card)

    def check_out(self, tenant, amount=None, card="ok"):
        """Save a card, and perhaps pay with it. Returns the payment intent's id."""
        self.follow(tenant.server)
        # The SDKs and the portal always send a key.
        checkout = tenant.post("checkouts", {"amount": amount}, {"Idempotency-Key": uuid.uuid4().hex})
        session = self.fill_in(checkout.expect(201)["url"], card)
        until(lambda: tenant.account()["card"], "the card is saved")
        return session["payment_intent"]
