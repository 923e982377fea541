import os
import time

# Only a failing test waits this long, so it can be generous to a busy machine.
PATIENCE = int(os.environ.get("ANSER_TEST_PATIENCE", 60))


def until(condition, what):
    """Return the condition's first true value."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {PATIENCE} s until {what}")
        time.sleep(0.02)
    return value
