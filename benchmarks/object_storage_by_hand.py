"""DuckDB with a store's plain client: object_storage_by_hand.py read|write ADDRESS."""

import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb

work, address = sys.argv[1:]
bucket, prefix = address.split("/")[2].partition("@")[0], address.split("/", 3)[3]

if address.startswith("s3"):
    import boto3
    from botocore.config import Config

    s3 = boto3.client("s3", config=Config(max_pool_connections=64))

    def names(start):
        pages = s3.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=start)
        return [entry["Key"] for page in pages for entry in page["Contents"]]

    def get(key):
        return s3.get_object(Bucket=bucket, Key=key)["Body"].read()

    def put(key, content):
        s3.put_object(Bucket=bucket, Key=key, Body=content)

elif address.startswith("gs"):
    from google.cloud.storage import Client

    gcs = Client.create_anonymous_client().bucket(bucket)

    def names(start):
        return [blob.name for blob in gcs.list_blobs(prefix=start)]

    def get(key):
        return gcs.blob(key).download_as_bytes()

    def put(key, content):
        gcs.blob(key).upload_from_string(content)

else:
    from azure.storage.blob import ContainerClient

    azure = ContainerClient.from_connection_string(os.environ["AZURE_STORAGE_CONNECTION_STRING"], bucket)

    def names(start):
        return list(azure.list_blob_names(name_starts_with=start))

    def get(key):
        return azure.download_blob(key).readall()

    def put(key, content):
        azure.upload_blob(key, content, overwrite=True)


with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(16) as pool:
    if work == "read":
        list(pool.map(lambda key: Path(scratch, Path(key).name).write_bytes(get(key)), names(f"{prefix}in/")))
        Path("plain").mkdir(exist_ok=True)
        duckdb.read_parquet(f"{scratch}/*.parquet").write_parquet("plain/part.parquet")
    else:
        duckdb.sql(f"COPY (FROM 'in/*.parquet') TO '{scratch}' (FORMAT parquet, PARTITION_BY (part))")
        files = Path(scratch).rglob("*.parquet")
        list(pool.map(lambda file: put(f"{prefix}plain/{file.relative_to(scratch)}", file.read_bytes()), files))
