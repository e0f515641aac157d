import time


def wait_until(condition, timeout=20, describe_failure=None):
    """Poll `condition` and return its first truthy value. On timeout, the message includes `describe_failure()`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, (
            f"timed out after {timeout} s\n{describe_failure() if describe_failure else ''}"
        )
        time.sleep(0.03)
    return value
