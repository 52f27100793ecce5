"""`python -m benchmarks.speed.trusting FILE ARGS` is deepwarm, with FILE as the system's CAs.

That is the path which it takes without SSL_CERT_FILE, and the machine's own store stays as it is.
"""

import ssl
import sys

from deepwarm.cli import main

paths = ssl.get_default_verify_paths()._replace(cafile=sys.argv.pop(1))
ssl.get_default_verify_paths = lambda: paths
main()
