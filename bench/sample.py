"""Take one sample of one measure, in a new sandbox: `-m bench.sample MODULE.FUNCTION ARGUMENT`."""

import json
import os
import sys
from importlib import import_module

from bench import peers
from tests.lab.sandbox import SANDBOX_VARIABLE

assert os.environ.get(SANDBOX_VARIABLE), "use `make bench`"
os.environ |= peers.ENVIRONMENT_VARIABLES
os.environ.pop("PYTHONPATH")
module, function = sys.argv[1].split(".")
print(json.dumps(getattr(import_module(f"bench.{module}"), function)(sys.argv[2])))
