"""The same as `ggjax attack`; --help lists the flags."""

import sys

from ggjax.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["attack", *sys.argv[1:]]))
