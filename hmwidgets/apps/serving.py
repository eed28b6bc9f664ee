"""Serve the explorer to a browser. Each visitor has a state of their own."""

import asyncio
import ipaddress
import socket
import webbrowser
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import panel as pn
from panel.io.server import get_server

from hmwidgets.apps.pages import EXPERIMENTS, Pages
from hmwidgets.apps.panel_controls import sidebar
from hmwidgets.errors import InputError, require_count
from hmwidgets.study.folder import Folder
from hmwidgets.study.study import Study
from hmwidgets.study.survey import Survey
from hmwidgets.study.view import warm_up
from hmwidgets.widgets.state import State

_EVERY_ADDRESS = ("", "0.0.0.0", "::")


def _is_loopback(address: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(address).is_loopback
    return address == "localhost"


class _Site:
    """Makes a page for each visitor. They share one survey, so that emulators predict only once."""

    def __init__(self, survey: Survey, may_apply: bool, values: dict[str, Any]) -> None:
        self._survey, self._may_apply, self._values = survey, may_apply, values

    def _replace(self, survey: Survey) -> None:
        self._survey = survey

    def _latest(self) -> Survey:
        """Take in waves that others have added. A study that is being written is left for later."""
        survey = self._survey
        with suppress(InputError):
            if Folder(survey.study.path).read_records() != [w.record for w in survey.waves]:
                self._survey = Survey(Study.open(survey.study.path), survey.points)
        return self._survey

    def page(self) -> pn.Row:
        state = State(self._latest(), **self._values)
        controls = sidebar(state, self._replace if self._may_apply else None)
        pages = Pages(state)
        # The experiments tab brings its own controls.
        pages.tabs.param.watch(
            lambda tab: setattr(controls, "visible", tab.new != EXPERIMENTS), "value"
        )
        size = {"height": "100vh", "min-height": "560px"}
        return pn.Row(controls, pages.layout, sizing_mode="stretch_both", styles=size, margin=0)


def _hosts(address: str, port: int) -> list[str]:
    """Return the names by which a browser may reach the server. Pages from others are refused."""
    names = ["localhost", "127.0.0.1", address]
    if address in _EVERY_ADDRESS:
        names = [*names[:2], socket.gethostname(), socket.getfqdn()]
        with suppress(OSError):
            names += socket.gethostbyname_ex(socket.gethostname())[2]
    return [f"{name}:{port}" for name in dict.fromkeys(names) if ":" not in name]


def _free_port(address: str, port: int) -> int:
    try:
        with socket.create_server((address, port)) as probe:
            return int(probe.getsockname()[1])
    except OSError as error:
        raise InputError(
            f"Cannot listen on {address} at port {port}: {error.strerror}. "
            "Choose another port, or 0 for any free one."
        ) from None


def serve(
    study: Study,
    port: int = 5006,
    address: str = "127.0.0.1",
    show: bool = False,
    *,
    prefix: str = "",
    origins: Sequence[str] = (),
    points: int | None = None,
    **values: Any,
) -> None:
    """Print the explorer's address and serve it until interrupted.

    There is no login, so on any but a loopback address visitors cannot apply their judgements.
    ``prefix`` is the path under which a proxy serves it, and ``origins`` are further hosts, such as
    that proxy's, whose pages may connect. ``values`` are first values of each visitor's state.
    """
    require_count("The port", port, 0, 65535)
    survey = Survey(study, points)
    site = _Site(survey, _is_loopback(address), values)
    site.page()
    warm_up(State(survey, **values).view)
    port, prefix = _free_port(address, port), f"/{prefix.strip('/')}".rstrip("/")

    async def run() -> None:
        server = get_server(
            {"/": lambda: site.page()},
            port=port,
            address=address,
            prefix=prefix,
            websocket_origin=[*_hosts(address, port), *origins],
            title="History matching explorer",
            location=False,
        )
        server.start()
        url = f"http://{socket.gethostname() if address in _EVERY_ADDRESS else address}:{port}"
        print(f"The explorer is at {url}{prefix}/ (press Ctrl-C to stop)", flush=True)
        if show:
            webbrowser.open(f"{url}{prefix}/")
        await asyncio.Event().wait()

    with suppress(KeyboardInterrupt):
        asyncio.run(run())
