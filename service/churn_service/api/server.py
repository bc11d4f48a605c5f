"""Runs the application on uvicorn: one process, with a deadline for requests and a clean stop."""

import asyncio
import gc
import ipaddress
import logging
import signal
import socket
import sys
from functools import partial
from types import FrameType
from typing import Any

import uvicorn
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from churn_service.api.app import create_app
from churn_service.api.replies import log
from churn_service.api.settings import MAX_HEAD_BYTES, Settings
from churn_service.errors import ChurnError
from churn_service.model.scorer import Scorer

_SHUTDOWN_SECONDS = 20
_KEEP_ALIVE_SECONDS = 75  # Longer than load balancers keep an idle connection, so that they close it first.


class Connection(HttpToolsProtocol):
    """Adds the two limits that uvicorn lacks: the time to send a request, and the size of its head.

    The timer is set only when a request arrives in pieces, so an ordinary one pays nothing for it.
    """

    def __init__(self, seconds: float, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._seconds = seconds
        self._timer: asyncio.TimerHandle | None = self.loop.call_later(seconds, self._time_out)
        self._timed: object = None
        self._head_bytes = 0

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        cycle = self.cycle
        in_head = cycle is None or cycle.scope is not self.scope
        self._head_bytes = self._head_bytes + len(data) if in_head else 0
        if self._head_bytes > MAX_HEAD_BYTES:
            self._hang_up(431)
        elif not (in_head or cycle.more_body):
            self._stop_timer()
        elif self._timed is not self.scope:  # The first piece of a new request.
            self._stop_timer()
            self._timer, self._timed = self.loop.call_later(self._seconds, self._time_out), self.scope

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_timer()
        super().connection_lost(exc)

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = None

    def _time_out(self) -> None:
        self._timer = None
        if self._head_bytes:
            self._hang_up(408)
        elif self.cycle is None or self.cycle.response_complete:
            self.transport.close()
        else:  # Wake the route that waits for the body, so that it refuses in its own form.
            self.cycle.scope["timed_out"] = True  # type: ignore[typeddict-unknown-key]
            self.cycle.message_event.set()

    def _hang_up(self, status: int) -> None:
        self.transport.write(STATUS_LINE[status] + b"content-length: 0\r\nconnection: close\r\n\r\n")
        self.transport.close()


class Server(uvicorn.Server):
    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Unlike uvicorn's own, this does not raise the signal again afterwards, so the exit status is 0."""
        self.force_exit = self.should_exit and sig == signal.SIGINT
        self.should_exit = True


def is_loopback(host: str) -> bool:
    return all(ipaddress.ip_address(address[0]).is_loopback for *_, address in _addresses(host, 0))


def serve(scorer: Scorer, settings: Settings, host: str, port: int) -> None:
    config = uvicorn.Config(
        create_app(scorer, settings, draining=lambda: server.should_exit),
        http=partial(Connection, settings.request_seconds),  # type: ignore[arg-type]
        ws="none",
        lifespan="off",
        workers=1,  # Metrics are kept in this process, so WEB_CONCURRENCY must not multiply it.
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_lame_duck=settings.drain_seconds,
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
    )
    server: Server = Server(config)
    # Of a name's addresses, IPv4 is tried: `localhost` may list an IPv6 one that is switched off.
    family, *_, address = min(_addresses(host, port), key=lambda found: found[0])
    with socket.create_server(address, family=family, backlog=config.backlog) as listener:
        for line, warning in scorer.announcements():
            log.log(logging.WARNING if warning else logging.INFO, line)
        log.info("Listening on http://%s:%d", f"[{host}]" if ":" in host else host, listener.getsockname()[1])
        gc.freeze()  # Start-up's objects never die, so no collection need look at them.
        gc.set_threshold(50_000)  # Parsing makes many objects and no cycles.
        sys.setswitchinterval(0.0005)  # The event loop gets its turn promptly from a busy scoring thread.
        server.run([listener])
    log.info("Stopped")


def _addresses(host: str, port: int) -> list[Any]:
    try:
        return socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except (socket.gaierror, UnicodeError) as error:
        raise ChurnError(f"--host {host!r} is not an address: {error}") from None
