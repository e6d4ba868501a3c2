"""A real Apache Kafka broker in KRaft mode, on loopback. Tests reach it through librdkafka, not our client."""

import itertools
import subprocess
import uuid

import trustme
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic
from cryptography.hazmat.primitives import serialization

from envelope_engine.runtime import machine
from support import tools
from support.processes import eventually, free_port, kill, start

PASSWORD = "kafka-secret"


class Kafka:
    def __init__(self, folder):
        self.folder, self.numbers = folder, itertools.count()
        self.brokers, self.with_sasl = (f"127.0.0.1:{free_port()}" for _ in range(2))
        self.authority = trustme.CA(key_type=trustme.KeyType.RSA)

    def __enter__(self):
        controller, file = f"127.0.0.1:{free_port()}", self.folder / "server.properties"
        login = f'org.apache.kafka.common.security.plain.PlainLoginModule required user_reader="{PASSWORD}";'
        settings = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{controller}",
            "controller.listener.names": "CONTROLLER",
            "listeners": f"PLAINTEXT://{self.brokers},SASL_SSL://{self.with_sasl},CONTROLLER://{controller}",
            "listener.security.protocol.map": "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL",
            "sasl.enabled.mechanisms": "PLAIN",
            "listener.name.sasl_ssl.plain.sasl.jaas.config": login,
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": self._key_store(),
            "log.dirs": self.folder / "data",
            "auto.create.topics.enable": "false",
            "group.initial.rebalance.delay.ms": 0,
            **dict.fromkeys(("offsets.topic.replication.factor", "offsets.topic.num.partitions"), 1),
            **{f"transaction.state.log.{key}": 1 for key in ("replication.factor", "min.isr", "num.partitions")},
        }
        file.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
        java = [machine.java(), "-Xmx512m", "-cp", tools.class_path("kafka")]
        formatting = ["kafka.tools.StorageTool", "format", "-t", "AAAAAAAAAAAAAAAAAAAAAg", "-c", file]
        subprocess.run([*java, "-XX:TieredStopAtLevel=1", *formatting], check=True, capture_output=True)
        self.process = start([*java, "kafka.Kafka", file], self.folder / "log")
        self.settings = {"bootstrap.servers": self.brokers, "log_level": 0}
        self.admin = AdminClient(self.settings)
        eventually(lambda: self.admin.list_topics(timeout=1).brokers)
        self.producer = Producer(self.settings)
        return self

    def _key_store(self):
        issued, file = self.authority.issue_cert("127.0.0.1", key_type=trustme.KeyType.RSA), self.folder / "broker.pem"
        key = serialization.load_pem_private_key(issued.private_key_pem.bytes(), None)
        pem = key.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        file.write_bytes(pem + issued.cert_chain_pems[0].bytes())
        return file

    def __exit__(self, *_):
        kill(self.process)

    def topic(self, *values, partitions=1, name=None):
        name = name or f"topic{next(self.numbers)}"
        self.admin.create_topics([NewTopic(name, partitions)])[name].result()
        eventually(lambda: self.admin.list_topics(name, timeout=5).topics[name].partitions)
        self.send(name, values)
        return name

    def send(self, topic, values, key=None):
        for value in values:
            while len(self.producer) > 90_000:
                self.producer.poll(0.05)
            self.producer.produce(topic, value, key)
        assert self.producer.flush(60) == 0

    def consumer(self, group=None):
        return Consumer(self.settings | {"group.id": group or uuid.uuid4().hex, "enable.auto.commit": False})

    def messages(self, topic):
        """Of a topic with one partition."""
        consumer, found = self.consumer(), []
        first, end = consumer.get_watermark_offsets(TopicPartition(topic, 0))
        consumer.assign([TopicPartition(topic, 0, first)])
        while len(found) < end - first:
            found += consumer.consume(end - first - len(found), 10)
        consumer.close()
        return found

    def offset(self, group, topic):
        return eventually(lambda: self.consumer(group).committed([TopicPartition(topic, 0)], 10))[0].offset

    def set_offset(self, group, topic, offset):
        eventually(lambda: self.consumer(group).commit(offsets=[TopicPartition(topic, 0, offset)], asynchronous=False))

    def delete_before(self, topic, offset):
        for done in self.admin.delete_records([TopicPartition(topic, 0, offset)]).values():
            done.result()

    def input(self, topic, translator=None, **options):
        return {
            "input": {"type": "kafka", "brokers": self.brokers, "topics": [topic], "translator": translator, **options}
        }

    def output(self, topic, serializer, **options):
        output = {"type": "kafka", "brokers": self.brokers, "topic": topic, "serializer": serializer, **options}
        return {"planner.type": "append", "output": output}
