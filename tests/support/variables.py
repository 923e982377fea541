import os

import pytest


def variable(name):
    return os.environ.get(name) or pytest.skip(f"{name} is not set; see tests/README.md")
