"""A real S3-compatible server, SeaweedFS, on loopback."""

import contextlib
import json
import subprocess

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from tests.deploying.composition import free_ports, require
from tests.live import eventually

ACCESS_KEY, SECRET_KEY = "skerry", "the-secret-of-the-bucket"


class Bucket:
    def __init__(self, folder):
        """Starts the server without waiting for it, since it takes some seconds to elect itself."""
        credentials = [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}]
        identity = {
            "name": "skerry",
            "credentials": credentials,
            "actions": ["Admin", "Read", "Write", "List"],
        }
        (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        parts = [
            f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
        ]
        ports = dict(zip(parts, free_ports(len(parts)), strict=True))
        options = {"ip": "127.0.0.1", "dir": folder, "s3.config": "s3.json", "s3.port.iceberg": 0, **ports}
        options |= {"master.volumeSizeLimitMB": 64, "volume.max": 20, "volume.minFreeSpace": 0}
        options |= {
            "filer.localSocket": "filer.sock",
            "s3.localSocket": "s3.sock",
            "master.telemetry": "false",
        }
        command = [require("weed"), "server", "-s3", *(f"-{name}={value}" for name, value in options.items())]
        with (folder / "log").open("w") as log:
            self.process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
        self._endpoint = f"http://127.0.0.1:{ports['s3.port']}"

    def create(self):
        """The settings that put a portal's files in a new bucket."""
        self._client = boto3.client(
            "s3",
            endpoint_url=self._endpoint,
            region_name="us-east-1",
            aws_access_key_id=ACCESS_KEY,
            aws_secret_access_key=SECRET_KEY,
            config=Config(retries={"total_max_attempts": 1}, proxies={}, defaults_mode="standard"),
        )
        eventually(self._try_to_create)
        return {
            "SKERRY_FILES": "s3://lab/skerry",
            "SKERRY_S3_ENDPOINT": self._endpoint,
            "SKERRY_S3_ACCESS_KEY": ACCESS_KEY,
            "SKERRY_S3_SECRET_KEY": SECRET_KEY,
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def _try_to_create(self):
        with contextlib.suppress(BotoCoreError, ClientError):
            if not self._client.list_buckets().get("Buckets"):
                self._client.create_bucket(Bucket="lab")
            return self._client.put_object(Bucket="lab", Key="ready", Body=b"x" * 4096)

    def contents(self):
        return {entry["Key"] for entry in self._client.list_objects_v2(Bucket="lab")["Contents"]}

    def close(self):
        self.process.kill()
        self.process.wait()
