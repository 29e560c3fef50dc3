"""The local server: both ports, open until it is told to stop."""

import concurrent.futures
import contextlib
import ipaddress
import socket
import threading
from collections.abc import Iterator
from types import FrameType

import grpc
import uvicorn

from estimator_base.errors import ConfigError
from estimator_base.progress import notify
from estimator_base.signals import STOP_SIGNALS, handling_signals
from export.serving.grpc_api import GrpcApi
from export.serving.model_manager import ModelManager
from export.serving.protocol import MAX_REQUEST_BYTES
from export.serving.rest_api import RestApi

_SHUTDOWN_SECONDS = 30
_GRPC_THREADS = 16


def listen(model: ModelManager, host: str, rest_port: int, grpc_port: int) -> None:
    with _rest_socket(host, rest_port) as listener:
        address, rest_port = listener.getsockname()[:2]
        is_private = ipaddress.ip_address(address).is_loopback
        address = f"[{address}]" if ":" in address else address
        hosts = {"localhost", "127.0.0.1", "[::1]", address, host.lower()} if is_private else None
        config = uvicorn.Config(
            RestApi(model, hosts),
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
        )
        rest = uvicorn.Server(config)

        def stop(number: int, frame: FrameType | None) -> None:
            rest.handle_exit(number, frame)
            threading.Thread(target=rpc.stop, args=[_SHUTDOWN_SECONDS]).start()

        with (
            model.polling(),
            _grpc_server(model, address, grpc_port) as (rpc, port),
            handling_signals(STOP_SIGNALS, stop),
        ):
            url = f"http://{address}:{rest_port}/v1/models/{model.name}"
            notify(f"REST: {url}\ngRPC: {address}:{port}")
            if not is_private:
                notify("Anyone who can reach these ports can call the model.")
            # On a thread of its own, since a notebook's is already running an event loop.
            with concurrent.futures.ThreadPoolExecutor(1) as thread:
                thread.submit(rest.run, [listener]).result()


def _rest_socket(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=1024)
    except OSError as error:
        problem = f"Cannot listen at {host}:{port}: {error.strerror}."
        raise ConfigError(problem, "Check --host, or use another --rest_api_port.") from None


@contextlib.contextmanager
def _grpc_server(model: ModelManager, address: str, port: int) -> Iterator[tuple[grpc.Server, int]]:
    # By default gRPC would share a port with a server that is already there.
    options = [("grpc.so_reuseport", 0), ("grpc.max_receive_message_length", MAX_REQUEST_BYTES)]
    server = grpc.server(concurrent.futures.ThreadPoolExecutor(_GRPC_THREADS), options=options)
    GrpcApi(model).add_to(server)
    try:
        port = server.add_insecure_port(f"{address}:{port}")
    except RuntimeError:
        raise ConfigError(f"Cannot listen at {address}:{port}.", "Use another --port.") from None
    server.start()
    try:
        yield server, port
    finally:
        server.stop(_SHUTDOWN_SECONDS).wait()
