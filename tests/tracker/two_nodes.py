"""A Ray cluster of two nodes on loopback. It prints its address, and lasts until its standard input is closed."""

import sys

from tracker.batch.cluster import private_ray

with private_ray():
    from ray.cluster_utils import Cluster

    node = {"num_cpus": 1, "object_store_memory": 80 << 20}
    cluster = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
    cluster.add_node(**node)
    print(cluster.address, flush=True)
    sys.stdin.read()
    cluster.shutdown()
