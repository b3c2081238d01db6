"""`python -m lathe` and `uvx promptlathe`: the command line."""

import os
import sys

from lathe._command import binary


def main() -> None:
    os.execv(binary(), ["lathe", *sys.argv[1:]])


if __name__ == "__main__":
    main()
