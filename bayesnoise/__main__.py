"""`python -m bayesnoise` is the same as the `bayesnoise` command."""

import sys

from .cli import main

if __name__ == "__main__":
    sys.exit(main())
