"""The same as `ggjax benchmark`; --help lists the flags."""

import sys

from ggjax.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["benchmark", *sys.argv[1:]]))
