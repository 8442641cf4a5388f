"""The explorer's server, and a headless Chromium that may reach nothing else."""

import contextlib
import re
import shlex
import subprocess
import sys
from urllib.parse import urlsplit

import pytest
from typer.testing import CliRunner

from tests.support.programs import free_ports, program, wait_for_port
from tokenloom.cli import app

_QUIET = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
_SETTLED = """() => document.querySelector('[data-test-script-state="notRunning"]')
    && !document.querySelector('[data-stale="true"], [data-testid="stSkeleton"]')"""


@contextlib.contextmanager
def chromium():
    path = program("chromium", "chromium-browser", "google-chrome")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=_QUIET)


@contextlib.contextmanager
def local_page(**options):
    """A page of a small laptop's size, which must ask for nothing beyond this machine."""
    with chromium() as browser:
        page, asked = browser.new_page(viewport={"width": 1366, "height": 768}, **options), []
        page.set_default_timeout(60_000)
        page.on("request", lambda request: asked.append(request.url))
        yield page
        assert [
            url for url in asked if not re.match(r"http://127\.0\.0\.1:|data:|blob:", url)
        ] == []


@contextlib.contextmanager
def exploring(path, *flags, cwd=None):
    """The address of `tokenloom explore`, and its process."""
    (port,) = free_ports(1)
    command = sys.executable, "-m", "tokenloom", "explore", path, "--port", port, *flags
    with subprocess.Popen(list(map(str, command)), cwd=cwd) as process:
        try:
            wait_for_port(port, process)
            yield f"http://127.0.0.1:{port}", process
        finally:
            process.kill()


def settle(page, text, timeout=120_000):
    """Wait for `text`, and for the page to finish. Give all that the page says."""
    main = page.get_by_test_id("stMain")
    failure = main.get_by_test_id("stException")
    main.get_by_text(text).or_(failure).first.wait_for(timeout=timeout)
    page.wait_for_function(_SETTLED, timeout=timeout)
    assert not failure.count(), failure.inner_text()
    return main.inner_text()


def go_to(page, title, text):
    link = page.get_by_test_id("stSidebarNavLink").filter(has=page.get_by_text(title, exact=True))
    link.click()
    # The page before may have had the text too.
    path = urlsplit(link.get_attribute("href")).path.strip("/")
    page.wait_for_url(lambda url: urlsplit(url).path.strip("/") == path, timeout=120_000)
    return settle(page, text)


def click(page, name, text, role="link"):
    """The first of that name."""
    before = page.url
    page.get_by_test_id("stMain").get_by_role(role, name=name, exact=True).first.click()
    if role != "button":
        page.wait_for_url(lambda url: url != before, timeout=120_000)
    return settle(page, text)


def type_in(page, label, text):
    page.get_by_label(label, exact=True).fill(text)
    page.keyboard.press("Enter")


def pick(page, label, option):
    page.get_by_role("combobox", name=label).click()
    page.get_by_role("option", name=option, exact=True).click()


def downloaded(page, name):
    with page.expect_download() as download:
        page.get_by_role("button", name=name).click()
    return download.value.path().read_text("utf-8")


def run_printed(said):
    """Run each command that a page shows. Gives each one's last argument, which is its output."""
    commands = [shlex.split(line)[1:] for line in said.split("\n") if line.startswith("tokenloom ")]
    for command in commands:
        result = CliRunner().invoke(app, command)
        assert result.exit_code == 0, (command, result.output, result.exception)
    return [command[-1] for command in commands]
