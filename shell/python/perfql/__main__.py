"""`python -m perfql`: the command, for an environment whose scripts are not on the PATH."""

import os
import sys

from ._engine import find_binary

if __name__ == "__main__":
    os.execv(find_binary(), ["perfql", *sys.argv[1:]])
