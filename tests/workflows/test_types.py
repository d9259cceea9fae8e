"""The builder's types, as a user's type checker sees them."""

import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.slow
def test_mypy_infers_each_output_and_refuses_a_step_that_does_not_fit():
    usage = Path(__file__).with_name("typed_usage.py")
    checked = subprocess.run([sys.executable, "-m", "mypy", "--strict", usage], capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout
