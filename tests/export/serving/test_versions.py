import concurrent.futures
import json
import os
import re
import shutil
import socket
import time
from pathlib import Path

import psutil
import tensorflow as tf

from tests.servers import eventually, serving
from tests.support import python, v1

WEIGHT_BYTES = 2**26


def write_version(number, weights=1):
    """A model that multiplies by its own number."""
    with v1.Session(graph=tf.Graph()) as session:
        x, table = (
            v1.placeholder(tf.float32, [None]),
            tf.Variable(tf.fill([weights], float(number))),
        )
        session.run(table.initializer)
        y = x * tf.gather(table, tf.zeros_like(x, tf.int32))
        v1.saved_model.simple_save(session, f"staged/{number}", {"x": x}, {"y": y})


def publish(number):
    os.makedirs("m", exist_ok=True)
    os.rename(f"staged/{number}", f"m/{number}")


def test_eight_clients_across_three_swaps_get_no_failed_or_wrong_reply():
    seconds = float(os.environ.get("ESTIMATOR_TRAINER_LOAD_SECONDS", "8"))
    for number in (1, 2, 3, 4):
        write_version(number, WEIGHT_BYTES // 4)
    publish(1)
    memory, is_done = [], False

    def client(index):
        seen = []
        while not is_done:
            x = float(index * 1000 + len(seen) % 1000 + 1)
            if index % 2:
                reply = server.stub.Predict(server.request(x=[x]))
                seen.append(reply.model_spec.version.value)
                assert list(reply.outputs["y"].float_val) == [x * seen[-1]]
            else:
                seen.append(server.post(":predict", {"instances": [x]})[1]["predictions"][0] / x)
        return seen

    with serving("m") as server, concurrent.futures.ThreadPoolExecutor(8) as pool:
        clients = [pool.submit(client, index) for index in range(8)]
        try:
            for number in (1, 2, 3, 4):
                if number > 1:
                    publish(number)
                eventually(lambda: server.states().get(number) == "AVAILABLE")  # noqa: B023
                time.sleep(seconds / 4)
                memory.append(psutil.Process(server.process.pid).memory_info().rss)
        finally:
            is_done = True
        answers = [each.result() for each in clients]
    print(f"{sum(map(len, answers)):,} replies; MiB: {[each >> 20 for each in memory]}")
    for seen in answers:
        assert seen == sorted(seen)
        assert set(seen) == {1, 2, 3, 4}
    # The first swap leaves the allocator with room for two versions.
    assert max(memory) - memory[1] < WEIGHT_BYTES / 4


def test_a_broken_version_is_reported_a_mended_one_loaded_and_a_removed_one_dropped():
    def answer():
        return server.post(":predict", {"instances": [1]})[1].get("predictions")

    for number in (1, 2):
        write_version(number)
    publish(1)
    with serving("m") as server:
        os.mkdir("staged/2/assets.extra")
        Path("staged/2/assets.extra/tf_serving_warmup_requests").write_text("not a record")
        publish(2)
        eventually(lambda: "Version 2 does not load. Its warm-up fails" in server.log)
        assert (answer(), server.states()) == ([1], {2: "END", 1: "AVAILABLE"})
        assert (
            "warm-up"
            in server.get("/versions/2")[1]["model_version_status"][0]["status"]["error_message"]
        )
        restarted = python(
            "-m", "export", "serve", "m", "--port=0", "--rest_api_port=0", check=False
        )
        assert (restarted.returncode, server.log.count("does not load")) == (5, 1)
        shutil.rmtree("m/2/assets.extra")
        eventually(lambda: answer() == [2])
        os.rename("m/2", "gone")
        eventually(lambda: answer() == [1])
        shutil.rmtree("m/1")
        eventually(lambda: answer() is None)


def test_a_version_without_its_weights_does_not_replace_a_whole_one():
    for number in (1, 2):
        write_version(number)
    publish(1)
    shutil.rmtree("staged/2/variables")
    with serving("m") as server:
        publish(2)
        eventually(lambda: server.states().get(2) in ("END", "AVAILABLE"))
        assert server.predict(x=[1.0]) == {"y": [1]}


def test_sigterm_lets_running_requests_finish():
    with v1.Session(graph=tf.Graph()) as session:
        x = v1.placeholder(tf.int32, [])
        (y,) = tf.while_loop(lambda count: count < x, lambda count: [count + 1], [0])
        v1.saved_model.simple_save(session, "m/1", {"x": x}, {"y": y})
    with serving("m") as server:
        port, body = int(re.search(r":(\d+)/", server.url)[1]), b'{"inputs": 5}'
        slow = server.stub.Predict.future(server.request(x=2_000_000))
        with socket.create_connection(("127.0.0.1", port)) as connection:
            connection.sendall(b"POST /v1/models/model:predict HTTP/1.1\r\nHost: localhost\r\n")
            connection.sendall(b"Content-Length: %d\r\n\r\n" % len(body))
            server.predict(x=1)
            server.get()
            server.process.terminate()
            assert not slow.done()
            time.sleep(0.5)
            connection.sendall(body)
            assert json.loads(connection.makefile().read().rpartition("\n")[2]) == {"outputs": 5}
        assert slow.result().outputs["y"].int_val == [2_000_000]
        assert server.process.wait(timeout=40) == 0
