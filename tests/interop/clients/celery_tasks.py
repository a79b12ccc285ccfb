"""A Celery application whose broker and result store are the server under test."""

import os

from celery import Celery

URL = f"redis://127.0.0.1:{os.environ['REDIS_PORT']}"
app = Celery("celery_tasks", broker=URL, backend=URL)


@app.task
def square(number):
    return number * number


@app.task
def total(numbers):
    return sum(numbers)
