"""The same as `ggjax report`; --help lists the flags."""

import sys

from ggjax.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["report", *sys.argv[1:]]))
