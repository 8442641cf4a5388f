"""Serving the pages, to this machine alone."""

from __future__ import annotations

import errno
import socket
from collections.abc import Callable
from importlib.resources import files
from typing import Any

from tokenloom.core.errors import UsageError
from tokenloom.core.extras import require
from tokenloom.explorer.watching import Watched

HOST = "127.0.0.1"
_USUAL_PORTS = range(8501, 8601)
# These outrank any config.toml and any environment variable.
_SETTINGS: dict[str, Any] = {
    "server.address": HOST,
    "server.allowedHosts": [HOST, "localhost"],
    "server.headless": True,
    "server.fileWatcherType": "none",
    "server.enableAgentApi": False,
    "browser.gatherUsageStats": False,
    "browser.serverAddress": HOST,
    "global.developmentMode": False,
    "client.toolbarMode": "minimal",
    "client.showErrorLinks": False,
    "logger.hideWelcomeMessage": True,
    "logger.level": "warning",
    "runner.magicEnabled": False,
    "runner.postScriptGC": False,
    "theme.light.primaryColor": "#5754e0",
    "theme.dark.primaryColor": "#8c8af5",
}

served: list[Watched] = []
"""How the subject reaches the script, which Streamlit runs in this process."""


def serve(watched: Watched, port: int | None, announce: Callable[[str], None]) -> None:
    """Until interrupted. `announce` is given the address."""
    bootstrap = require("streamlit.web.bootstrap", "explore", "The explorer")
    settings = _SETTINGS | {"server.port": _free_port(port)}
    served[:] = [watched]
    bootstrap.load_config_options(settings)
    announce(f"http://{HOST}:{settings['server.port']}")
    bootstrap.run(str(files(__package__) / "script" / "tokenloom_explorer.py"), False, [], settings)


def _free_port(wanted: int | None) -> int:
    for port in [wanted] if wanted else _USUAL_PORTS:
        try:
            with socket.create_server((HOST, port)):
                return port
        except OSError as error:
            cause = "is in use" if error.errno == errno.EADDRINUSE else f"cannot be used: {error}"
    raise UsageError(f"Port {port} {cause}. Choose another with --port.")
