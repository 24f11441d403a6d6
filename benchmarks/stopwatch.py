"""Runs a command, and prints its seconds and its peak memory. Its own output goes to standard error.

On Linux a new program inherits the peak of whatever started it, so this small process does the starting.
"""

import resource
import subprocess
import sys
import time

if __name__ == "__main__":
    start = time.perf_counter()
    subprocess.run(sys.argv[1:], stdout=sys.stderr, check=True)
    print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
