"""A real S3 server, SeaweedFS, on 127.0.0.1."""

import contextlib
import json
import subprocess
import time

from tests.support.programs import free_ports, program, wait_for_port

KEY, SECRET = "test-key", "test-secret"


@contextlib.contextmanager
def s3_server(folder):
    """The environment that reaches it, and a client. It has the bucket `test`."""
    import s3fs

    identity = {"name": "test", "credentials": [{"accessKey": KEY, "secretKey": SECRET}]}
    (config := folder / "s3.json").write_text(
        json.dumps({"identities": [identity | {"actions": ["Admin"]}]})
    )
    parts = [
        f"{part}.port{kind}"
        for part in ("master", "volume", "filer", "s3")
        for kind in ("", ".grpc")
    ]
    ports = dict(zip(parts, free_ports(len(parts)), strict=True))
    command = [
        *(program("weed"), "server", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"),
        *("-s3", f"-s3.config={config}", "-s3.port.iceberg=0", "-master.telemetry=false"),
        *("-master.volumeSizeLimitMB=64", "-volume.max=32", "-volume.minFreeSpace=0"),
        *("-master.raftHashicorp", *(f"-{part}={port}" for part, port in ports.items())),
    ]
    endpoint = f"http://127.0.0.1:{ports['s3.port']}"
    environment = {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
    }
    environment |= {"AWS_DEFAULT_REGION": "us-east-1", "AWS_EC2_METADATA_DISABLED": "true"}
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(command, stderr=log, cwd=folder) as process,
    ):
        try:
            wait_for_port(ports["s3.port"], process)
            client = s3fs.S3FileSystem(
                endpoint_url=endpoint, key=KEY, secret=SECRET, use_listings_cache=False
            )
            client.mkdir("test")
            for _ in range(100):  # Until the volume server has joined.
                with contextlib.suppress(OSError):
                    client.pipe_file("test/ready", b"yes")
                    break
                time.sleep(0.2)
            yield environment, client
        finally:
            process.kill()
