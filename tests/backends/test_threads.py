import subprocess
import sys

BUSY_AT_EXIT = """
import threading, time
from evaldsl_backends.threads import start_thread
begun = threading.Event()
def work():
    try:
        begun.set()
        while True:
            time.sleep(0.001)
    finally:
        print("unwound")
start_thread(work)
begun.wait()
raise SystemExit(130)
"""


def test_a_busy_thread_is_unwound_before_the_process_exits():
    done = subprocess.run([sys.executable, "-c", BUSY_AT_EXIT], capture_output=True, text=True, timeout=60)
    assert (done.stdout, done.stderr, done.returncode) == ("unwound\n", "", 130)
