"""A head and a worker node on loopback, until standard input closes. Prints where they are."""

import json
import sys

from ray.cluster_utils import Cluster

dashboard_port, agent_port = sys.argv[1:]
small = {"num_cpus": 1, "object_store_memory": 200_000_000}
head = {"dashboard_port": int(dashboard_port), "dashboard_agent_listen_port": int(agent_port)}
cluster = Cluster(True, head_node_args={"include_dashboard": True, **head, **small})
try:
    worker = cluster.add_node(dashboard_agent_listen_port=0, **small)
    raylet = worker.all_processes["raylet"][0].process.pid
    print(json.dumps({"address": cluster.address, "raylet": raylet}), flush=True)
    sys.stdin.read()
finally:
    cluster.shutdown()
