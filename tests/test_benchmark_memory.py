import os

import numpy as np
import pytest

from benchmarks.measuring import Measured, alone, whole_command

pytestmark = pytest.mark.slow


def marked():
    return Measured(0, result=os.environ["MARK"])


def test_a_measured_process_has_our_environment_but_not_our_peak(monkeypatch):
    np.ones(2 * 10**9, np.uint8)
    assert whole_command("this", []).gigabytes < 0.1
    for mark in "ab":
        monkeypatch.setenv("MARK", mark)
        measured = alone(marked)
        assert (measured.result, measured.gigabytes < 2) == (mark, True)
