"""Signals that come at the worst moment."""

import subprocess
import sys

from tests.support.running import ROOT

SCRIPT = """
import signal, time
from bisector.cli.app import interrupt_on_signals

class Finalised:
    def __del__(self):
        signal.raise_signal(signal.SIGTERM)

interrupt_on_signals()
try:
    Finalised()
    time.sleep(60)
except KeyboardInterrupt:
    signal.raise_signal(signal.SIGTERM)
    print("written up")
"""


def test_a_signal_in_a_finaliser_is_not_lost_and_its_echo_is_ignored():
    done = subprocess.run([sys.executable, "-c", SCRIPT], cwd=ROOT, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("written up\n", "")
