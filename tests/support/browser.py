"""The explorer's server, and a headless Chromium that may reach nothing else."""

import contextlib
import subprocess
import sys

import pytest

from tests.support.programs import free_ports, program, wait_for_port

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
def exploring(path, *flags):
    """The address of `tokenloom explore`, and its process."""
    (port,) = free_ports(1)
    command = sys.executable, "-m", "tokenloom", "explore", path, "--port", port, *flags
    with subprocess.Popen(list(map(str, command))) as process:
        try:
            wait_for_port(port, process)
            yield f"http://127.0.0.1:{port}", process
        finally:
            process.kill()


def settle(page, text):
    """Wait for `text`, and for the page to finish. Give all that the page says."""
    main = page.get_by_test_id("stMain")
    failure = main.get_by_test_id("stException")
    main.get_by_text(text).or_(failure).first.wait_for(timeout=120_000)
    page.wait_for_function(_SETTLED, timeout=120_000)
    assert not failure.count(), failure.inner_text()
    return main.inner_text()


def go_to(page, title, text):
    page.get_by_test_id("stSidebarNav").get_by_text(title, exact=True).click()
    return settle(page, text)
