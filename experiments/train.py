"""The same as `ggjax train`; --help lists the flags."""

import sys

from ggjax.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
