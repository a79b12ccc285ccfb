"""Job queues and caches, doing real work through their own libraries."""

import os
import subprocess
import sys

import rq
from servers import CLIENTS, connect, run, run_client, running


def test_celery_runs_a_chord(server):
    environment = {**os.environ, "REDIS_PORT": str(server.port), "C_FORCE_ROOT": "1"}
    worker = [sys.executable, "-m", "celery", "-A", "celery_tasks", "worker", "--pool", "solo", "--without-mingle"]
    program = (
        "from celery import chord; from celery_tasks import square, total;"
        "print(chord(square.s(number) for number in range(10))(total.s()).get(timeout=60))"
    )
    with running(worker, cwd=CLIENTS, env=environment, stdout=subprocess.DEVNULL):
        assert run(sys.executable, "-c", program, cwd=CLIENTS, env=environment) == "285\n"
    assert server.client.info()["unsupported_commands"] == "0"


def test_a_laravel_queue_delays_and_retries(server):
    size, *done = run_client(server, "php", "laravel.php")
    assert (size, sorted(done)) == ("3", ["flaky 2", "later 1", "plain 1"])
    assert connect(server).keys() == []


def test_symfony_invalidates_by_tag(server):
    assert run_client(server, "php", "symfony.php") == ['[null,null,"page second"]']


def test_rq_runs_jobs_and_keeps_their_results(server):
    client = connect(server)
    queue = rq.Queue(connection=client)
    first = queue.enqueue("math.factorial", 5)
    second = queue.enqueue("math.sqrt", -1, depends_on=first)
    rq.SimpleWorker([queue], connection=client).work(burst=True)
    assert first.return_value(refresh=True) == 120
    assert "ValueError" in second.latest_result().exc_string


def test_bullmq_runs_jobs_by_priority_and_tells_of_them(server):
    assert run_client(server, "node", "bullmq.js") == ['[["urgent","routine","routine","later"],[2,4,6],3]']
