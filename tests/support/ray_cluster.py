"""A real Ray cluster of two nodes on 127.0.0.1, which lasts until standard input closes.

Run as a script, in `environment()`. It prints the cluster's address.
"""

import os
import sys


def environment(home):
    # Without this file Ray asks the clouds' metadata services, even with statistics off.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    loopback = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_AUTH_MODE": "disabled"}
    kept = {
        name: value for name, value in os.environ.items() if not name.startswith(("AWS_", "RAY_"))
    }
    return (
        kept
        | loopback
        | {
            "HOME": str(home),
            "RAY_TMPDIR": str(home),
            "RAY_USAGE_STATS_ENABLED": "0",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
    )


if __name__ == "__main__":
    from ray.cluster_utils import Cluster

    cluster = Cluster(enable_token_auth=False)
    for _ in range(2):
        cluster.add_node(
            num_cpus=1,
            node_ip_address="127.0.0.1",
            include_dashboard=False,
            object_store_memory=100 << 20,
        )
    print(cluster.address, flush=True)
    sys.stdin.read()
    cluster.shutdown()
