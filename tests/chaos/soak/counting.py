"""Every job of the soak: `counting.py LEDGER LINES SECONDS EXIT_CODE`.

The ledger is outside the node. It gets a line for each run, which says if another held its lock.
"""

import fcntl
import os
import sys
import time

ledger, lines, seconds, exit_code = sys.argv[1], *map(int, sys.argv[2:])
with open(ledger, "a", buffering=1) as file:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        print("alone", file=file)
    except BlockingIOError:
        print("beside another", file=file)
    bursts = 10
    for burst in range(bursts):
        for number in range(lines * burst // bursts, lines * (burst + 1) // bursts):
            os.write(1, f"count {number} {os.environ['KEY']} {os.environ['STORED']}\n".encode())
        time.sleep(seconds / bursts)
sys.exit(exit_code)
