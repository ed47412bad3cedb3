"""`python -m ggjax COMMAND`, the same as `ggjax COMMAND`."""

import sys

from ggjax.cli.main import main

sys.exit(main())
