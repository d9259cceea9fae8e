import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ROOT


@pytest.mark.slow
def test_ordinary_code_passes_mypy():
    command = [sys.executable, "-m", "mypy", "--strict", Path(__file__).with_name("typed_program.py")]
    checked = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout
