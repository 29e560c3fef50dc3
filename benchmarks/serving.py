"""`serve` against a hand-written server, over REST and gRPC. The clients share the machine."""

import concurrent.futures
import contextlib
import http.client
import json
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import grpc
import numpy as np
import pandas as pd
import tensorflow as tf
from tensorflow_serving.apis import predict_pb2

from benchmarks.inputs import write_csv
from benchmarks.measuring import (
    interleaved,
    print_header,
    print_row,
    ratio,
    shell_environment,
    spread,
)
from trainer import run_experiment

SECONDS, CLIENTS = 1.0, 8


class Server(NamedTuple):
    pid: int
    # REST and gRPC.
    ports: tuple[int, int]


@contextlib.contextmanager
def running(command):
    with (
        socket.create_server(("127.0.0.1", 0)) as one,
        socket.create_server(("127.0.0.1", 0)) as two,
    ):
        ports = one.getsockname()[1], two.getsockname()[1]
    words = [sys.executable, *(word.format(*ports) for word in command)]
    with subprocess.Popen(words, stderr=subprocess.DEVNULL, env=shell_environment()) as process:
        try:
            for port in ports:
                while socket.socket().connect_ex(("127.0.0.1", port)):
                    assert process.poll() is None
                    time.sleep(0.1)
            yield Server(process.pid, ports)
        finally:
            process.kill()


def rest_client(ports, rows):
    connection = http.client.HTTPConnection("127.0.0.1", ports[0])
    body = json.dumps({"instances": rows.to_dict("records")}).encode()

    def call():
        connection.request("POST", "/v1/models/default:predict", body)
        reply = connection.getresponse()
        assert reply.read() and reply.status == 200  # noqa: PT018

    return call


def grpc_client(ports, rows):
    arrays = {k: v.to_numpy("float32" if v.dtype.kind == "f" else object) for k, v in rows.items()}
    inputs = {key: tf.make_tensor_proto(array) for key, array in arrays.items()}
    body = predict_pb2.PredictRequest(
        model_spec={"name": "default"}, inputs=inputs
    ).SerializeToString()
    channel = grpc.insecure_channel(f"127.0.0.1:{ports[1]}", [("grpc.enable_http_proxy", 0)])
    predict = channel.unary_unary("/tensorflow.serving.PredictionService/Predict")
    return lambda: predict(body)


def latencies(call):
    call()
    times = [time.perf_counter()]
    while times[-1] - times[0] < SECONDS:
        call()
        times.append(time.perf_counter())
    return np.diff(times)


def measure(client, ports, rows):
    alone = latencies(client(ports, rows)) * 1000
    with concurrent.futures.ThreadPoolExecutor(CLIENTS) as pool:
        together = list(pool.map(latencies, [client(ports, rows) for _ in range(CLIENTS)]))
    return np.median(alone), np.quantile(alone, 0.99), sum(1 / each.mean() for each in together)


def main(options):
    print_header(
        "request",
        "server",
        "ms, median",
        "ms, 99th percentile",
        f"requests a second, {CLIENTS} clients",
        "speed-up",
    )
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        write_csv(data := Path(folder, "data.csv"), 100_000)
        model = run_experiment(
            model="wide_deep", data=data, model_dir=f"{folder}/run", train_steps=10
        ).saved_model
        table = pd.read_csv(data, nrows=10_000).drop(columns="label")
        commands = {
            "by hand": ["-m", "benchmarks.peers.server", model, "{0}", "{1}"],
            "ours": ["-m", "export", "serve", model, "--rest_api_port={0}", "--port={1}"],
        }
        servers = {
            name: stack.enter_context(running(each)).ports for name, each in commands.items()
        }
        for api, client in {"REST": rest_client, "gRPC": grpc_client}.items():
            for rows in (table[:1], table[:1000], table):
                contenders = {
                    n: lambda p=p, c=client, r=rows: measure(c, p, r) for n, p in servers.items()
                }
                results = {
                    n: list(zip(*r, strict=True))
                    for n, r in interleaved(contenders, options.rounds).items()
                }
                for name, (median, slowest, rate) in results.items():
                    gain = ratio(rate, results["by hand"][2])
                    print_row(
                        f"{api}, {len(rows):,} {'row' if len(rows) == 1 else 'rows'}",
                        name,
                        spread(median, 2),
                        f"{statistics.median(slowest):.2f}",
                        spread(rate),
                        gain,
                    )
