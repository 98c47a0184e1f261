"""Estimate pi on every worker of a Dask cluster, then shut the cluster down."""

import collections
import os
import random
import sys

from distributed import Client

POINTS = 200_000


def count_hits(seed):
    chance = random.Random(seed)
    hits = sum(chance.random() ** 2 + chance.random() ** 2 < 1 for _ in range(POINTS))
    return os.environ["SKYPILOT_NODE_RANK"], hits


client = Client(sys.argv[1], timeout=120)
client.wait_for_workers(int(os.environ["SKYPILOT_NUM_NODES"]))
results = client.gather(client.map(count_hits, range(40)))
for rank, count in sorted(collections.Counter(rank for rank, _ in results).items()):
    print(f"rank {rank} ran {count} tasks")
print(f"pi is about {4 * sum(hits for _, hits in results) / (POINTS * len(results)):.3f}")
client.shutdown()
