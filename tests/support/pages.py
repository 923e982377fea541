"""The parts of the portal's pages, found by their words. `within` is a page or a part of one."""

import os
import re
import subprocess
from pathlib import Path

from playwright.sync_api import expect

from support.waiting import PATIENCE

PYTHON_SDK = Path(__file__).parents[2] / "sdk/python/src"


def visit(page, tenant, path):
    page.goto(f"{tenant.server.url}/t/{tenant.name}/{path}")


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def field(within, label):
    return within.get_by_label(label, exact=True)


def figure(within, name):
    return within.get_by_role("group", name=name, exact=True)


def part(within, name):
    return within.get_by_role("region", name=name, exact=True)


def detail(within, term):
    return within.locator(f"dt:text-is('{term}') + dd")


def row(page, text, table=None):
    within = page.get_by_role("table", name=table) if table else page
    return within.get_by_role("row").filter(has_text=text)


def press(within, name, role="button"):
    within.get_by_role(role, name=name, exact=True).click()


def fill(within, texts):
    for label, text in texts.items():
        field(within, label).fill(text)


def try_dialog(page, verb, texts=None):
    fill(dialog := page.get_by_role("dialog"), texts or {})
    press(dialog, verb)


def submit_dialog(page, verb, texts=None):
    """Also waits until the dialog has done its work."""
    try_dialog(page, verb, texts)
    expect(page.get_by_role("dialog")).to_have_count(0)


def take_secret(page):
    secret = page.get_by_test_id("secret").inner_text().strip()
    press(page, "Done")
    return secret


def download(page, name, within=None):
    with page.expect_download() as started:
        press(within or page, name)
    return started.value


def choose(page, name, files):
    with page.expect_file_chooser() as chooser:
        press(page, name)
    chooser.value.set_files(files)


def output(page, name):
    return page.get_by_role("group", name=f"Output {name}").locator("code")


def snippet(page, name):
    press(page, name, "tab")
    return page.get_by_role("tabpanel", name=name, exact=True).locator("code").text_content()


def run(tenant, *command):
    """Run a snippet with the tenant's key, and return what it prints."""
    variables = {"PATH": os.environ["PATH"], "ANSER_API_KEY": tenant.key, "PYTHONPATH": str(PYTHON_SDK)}
    done = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == 0, done.stderr
    return done.stdout


def expect_error(control, words):
    expect(control).to_have_attribute("aria-invalid", "true")
    expect(control).to_have_accessible_description(re.compile(re.escape(words)))
