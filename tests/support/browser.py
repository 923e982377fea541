"""Chromium, driven by Playwright, for the portal's tests. It is a pytest plug-in."""

import os
import shutil
from contextlib import ExitStack, contextmanager
from fnmatch import fnmatch
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from support.waiting import PATIENCE

AXE = Path(__file__).parents[2] / "gateway/portal/node_modules/axe-core/axe.min.js"
PASSWORD = "a long enough password"
DESKTOP, PHONE = {"width": 1360, "height": 900}, {"width": 390, "height": 844}
LOCAL_HOSTS = ["127.0.0.1", "127.0.0.2", "localhost", "*.localhost"]
FLAGS = [
    # Playwright's routing could refuse other hosts too, but it stalls the page while a test waits elsewhere.
    "--host-resolver-rules=MAP * ~NOTFOUND, " + ", ".join(f"EXCLUDE {host}" for host in LOCAL_HOSTS),
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]
REPORT_VIOLATIONS = """document.addEventListener("securitypolicyviolation", (event) =>
    reportViolation(`${event.violatedDirective} blocked ${event.blockedURI} in ${event.sourceFile}`))"""
SETTLE = """async () => {
    for (let frames = 0; frames < 3; frames++) await new Promise(requestAnimationFrame);
    const ending = document.getAnimations().filter((it) => it.effect.getTiming().iterations !== Infinity);
    await Promise.allSettled(ending.map((it) => it.finished));
}"""
OVERFLOWING = """() => [document.documentElement, ...document.querySelectorAll("[role=dialog]")]
    .filter((it) => it.scrollWidth > it.clientWidth + 1)
    .map((it) => `${it.tagName} needs ${it.scrollWidth} px and has ${it.clientWidth}`)"""


@pytest.fixture(scope="module")
def browser():
    """One for each file: while Playwright runs, its event loop keeps other tests from `asyncio.run`."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium")
    expect.set_options(timeout=PATIENCE * 1000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=FLAGS)
        yield browser
        browser.close()


@contextmanager
def watched_page(browser):
    """A page with its own cookies. Uncaught errors, policy violations and other hosts fail the test."""
    faults = []

    def watch(request):
        parts = urlsplit(request.url)
        is_local = any(fnmatch(parts.hostname or "", pattern) for pattern in LOCAL_HOSTS)
        if parts.scheme in ("http", "https") and not is_local:
            faults.append(f"a request to {request.url}")

    context = browser.new_context(viewport=DESKTOP, locale="en-US", reduced_motion="reduce")
    context.set_default_timeout(PATIENCE * 1000)
    context.on("request", watch)
    page = context.new_page()
    page.on("pageerror", lambda error: faults.append(error.stack or error.message))
    page.expose_function("reportViolation", lambda violation: faults.append(violation))
    page.add_init_script(REPORT_VIOLATIONS)
    try:
        yield page
    finally:
        context.close()
    assert not faults, "\n".join(faults)


@pytest.fixture
def new_page(browser):
    """Makes pages for further people."""
    with ExitStack() as pages:
        yield lambda: pages.enter_context(watched_page(browser))


@pytest.fixture
def page(new_page):
    return new_page()


def _join(page, server, path, **invitation):
    email = f"{server.unique(invitation.get('role', 'operator'))}@example.com"
    link = server.operator.post(path, {"email": email, **invitation}).expect(201)["url"]
    account = {"email": email, "password": PASSWORD, "invitation": urlsplit(link).fragment}
    url = f"{server.url}/api/v1/auth/sign-up"
    reply = page.request.post(url, data=account, headers={"Origin": server.url})
    assert reply.status == 201, reply.text()
    return email


def sign_in(page, server, tenant, role="owner"):
    """Sign in as a new member of a tenant, and return the address. The page stays where it is."""
    return _join(page, server, f"operator/tenants/{tenant.name}/invitations", role=role)


def sign_in_as_operator(page, server):
    return _join(page, server, "operator/invitations")


def settle(page):
    expect(page.locator("[aria-busy=true]")).to_have_count(0)
    page.evaluate(SETTLE)


def check_accessibility(page):
    settle(page)
    if not page.evaluate("'axe' in window"):
        # What is evaluated is not subject to the page's policy, which therefore stays on.
        page.evaluate(f"() => {{ {AXE.read_text()} }}")
    violations = page.evaluate("axe.run({preload: false, resultTypes: ['violations']})")["violations"]
    serious = [
        f"{violation['id']}: {node['html'][:200]}\n{node.get('failureSummary')}"
        for violation in violations
        if violation["impact"] in ("serious", "critical")
        for node in violation["nodes"]
    ]
    assert not serious, "\n".join(serious)


def look(page, name):
    """Check a page in light at desktop width, and in dark on a phone.

    If ANSER_TEST_SCREENSHOTS names a folder, all four combinations are saved there.
    """
    views = {"desktop": DESKTOP, "phone": PHONE}

    def show(scheme, view):
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size(views[view])
        settle(page)

    expect(page.locator("h1").first).to_be_attached()
    if folder := os.environ.get("ANSER_TEST_SCREENSHOTS"):
        for view in views:
            for scheme in ("light", "dark"):
                show(scheme, view)
                whole = not page.get_by_role("dialog").count()
                page.evaluate("scrollTo(0, 0)")
                page.screenshot(path=Path(folder) / f"{name}-{scheme}-{view}.png", full_page=whole)
    for scheme, view in (("dark", "phone"), ("light", "desktop")):
        show(scheme, view)
        overflowing = page.evaluate(OVERFLOWING)
        assert not overflowing, f"{name} at {view} width: {overflowing}"
        check_accessibility(page)
