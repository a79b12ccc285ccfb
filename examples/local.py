"""The connection that the examples share: port 6379 on this machine, or $REDIS_PORT."""

import os
from typing import Any

import redis


def connect() -> Any:
    """redis-py types each reply as possibly awaitable, which would only clutter the examples."""
    return redis.Redis(host="127.0.0.1", port=int(os.environ.get("REDIS_PORT", "6379")))
