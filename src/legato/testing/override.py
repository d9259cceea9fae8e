"""Swapping the model of agents that are built elsewhere."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from legato.loop.contracts.runtime import Layer, Runtime, current_runtime, using
from legato.models import Model
from legato.models.resolve import Models, parse_models

M = TypeVar("M", bound=Models)


class _Swapped(Layer):
    def __init__(self, inner: Runtime, models: Sequence[Model]) -> None:
        super().__init__(inner)
        self._models = models

    def choose_models(self, models: Sequence[Model]) -> Sequence[Model]:
        return self._models


@contextmanager
def override(model: M) -> Iterator[M]:
    """Use `model` for every run that starts inside the block: agents, sub-agents, guards and judges.

    That includes runs in other threads, such as a test server's, but not other tasks that were already running.
    """
    with using(_Swapped(current_runtime(), parse_models(model))):
        yield model
