from contextlib import ExitStack

import pytest
from servers import binary
from wire import Server


@pytest.fixture
def start():
    """Starts "tallybit", "redis", "redis62" or "valkey", and stops it after the test."""
    with ExitStack() as stack:
        yield lambda kind, *flags, **options: stack.enter_context(Server(binary(kind), *flags, **options))


@pytest.fixture
def server(start):
    return start("tallybit")
