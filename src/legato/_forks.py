"""What happens when the process forks, as it does under gunicorn, Celery and `multiprocessing`.

A child has none of its parent's threads, so a lock or a queue that they used is worthless there. The child shares its
parent's sockets, so it must neither use nor close them.
"""

from __future__ import annotations

import os
import weakref
from collections.abc import Callable

Hook = Callable[[], object]

_resets: set[weakref.WeakMethod[Hook]] = set()
_left_to_parent: list[object] = []


def at_fork(**hooks: Hook) -> None:
    """`os.register_at_fork`, for a module's own state. It does nothing on a system that cannot fork."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(**hooks)


def reset_in_child(method: Hook) -> None:
    """Call a bound method in each forked child, for as long as its object lives."""
    _resets.add(weakref.WeakMethod(method, _resets.discard))


def leave_to_parent(*owners: object) -> None:
    """Keep these objects for good, because collecting them would close connections that the parent still uses."""
    _left_to_parent.extend(owners)


def _reset_objects() -> None:
    for reference in list(_resets):
        if method := reference():
            method()


at_fork(after_in_child=_reset_objects)
