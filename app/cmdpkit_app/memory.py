"""How work says what memory it is about to take, so that the API can make it wait its turn.

Work calls `require_memory` as soon as it knows a size, before it spends the memory and before it writes
anything: when there is no room, the call raises, and the work is later run again from its start.
"""

import ctypes
import os
import platform
from collections.abc import Callable
from contextvars import ContextVar
from functools import cache

# Parsed and validated, JSON can take so many times the memory of its text.
JSON_GROWTH = 40
_M_ARENA_MAX = -8

memory_account: ContextVar[Callable[[int], None]] = ContextVar("memory_account")
"""Set by the API's limit around each piece of work. A job has a limit of its own, and no account."""


def require_memory(size: float) -> None:
    """The running work will take about so many bytes more."""
    if charge := memory_account.get(None):
        charge(int(size))


def note_commit() -> None:
    """From here on the running work is never stopped, since starting it again would write twice."""
    if memory_account.get(None):
        memory_account.set(lambda size: None)


def share_one_heap() -> None:
    """Call it before threads start. glibc gives each its own heap, and each keeps what it once needed."""
    # Arrow's own allocator sets 1 GB aside, and aborts the process under a cap that does not allow it.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    if glibc := _glibc():
        glibc.mallopt(_M_ARENA_MAX, 1)


def return_free_memory() -> None:
    if glibc := _glibc():
        glibc.malloc_trim(0)


@cache
def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
