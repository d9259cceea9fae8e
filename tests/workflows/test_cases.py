"""Mastra's recorded runs, in process. The cases that need a store run with the durable workflows."""

import pytest

from tests.workflows.cases import CASES, NEED_A_STORE, Driver, check_case


@pytest.mark.parametrize("name", [name for name in CASES if name not in NEED_A_STORE])
async def test_recorded_run(name):
    await check_case(name, Driver())
