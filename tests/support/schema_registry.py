"""franz-go's `srfake`, a stand-in for a schema registry, on loopback. Tests write to it with Confluent's client."""

import json
import uuid

import trustme
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from support import tools
from support.processes import eventually, free_port, kill, start

USER, PASSWORD = "reader", "registry-s\u00e9cret"


class SchemaRegistry:
    def __init__(self, folder):
        self.folder, self.addresses = folder, [f"127.0.0.1:{free_port()}" for _ in range(2)]
        # The second has the same schemas, behind TLS and basic authentication.
        self.url, self.guarded_url = f"http://{self.addresses[0]}", f"https://{self.addresses[1]}"
        self.authority = folder / "authority.pem"

    def __enter__(self):
        authority, key = trustme.CA(), self.folder / "server.pem"
        authority.cert_pem.write_to_path(self.authority)
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(key)
        self.process = start([tools.go_program("srfake"), *self.addresses, key, USER, PASSWORD], self.folder / "log")
        self.client = SchemaRegistryClient({"url": self.url, "max.retries": 0})
        eventually(lambda: self.client.get_subjects() is not None)
        return self

    def __exit__(self, *_):
        kill(self.process)

    def serialized(self, serializer, value):
        """Under a subject of its own, so that no rule of compatibility applies."""
        return serializer(value, SerializationContext(uuid.uuid4().hex, MessageField.VALUE))

    def avro(self, schema, *records, references=()):
        serializer = AvroSerializer(self.client, Schema(json.dumps(schema), "AVRO", list(references)))
        return [self.serialized(serializer, record) for record in records]
