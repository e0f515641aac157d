"""External programs that some tests require."""

import os
import shutil

import pytest


def require_programs(*programs):
    missing = [program for program in programs if not shutil.which(program)]
    return pytest.mark.skipif(bool(missing), reason=f"needs {', '.join(missing)}")


# A command prefix that drops root's capabilities, so that file permissions are enforced.
UNPRIVILEGED_WRAPPER = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []
