"""`python -m refundnet` is the `refundnet` command."""

import sys

from refundnet.cli import main

sys.exit(main())
