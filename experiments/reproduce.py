"""The same as `ggjax reproduce`; --help lists the flags."""

import sys

from ggjax.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["reproduce", *sys.argv[1:]]))
