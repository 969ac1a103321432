"""Writes and reads records with Confluent's own serializers, which ask the registry at `url`.

Standard input has a schema as the registry gives it, the `topic`, for Protobuf the `message`, and the records to `write`
(JSON) or to `read`. A written record is its `value` and, with `inHeader`, its id's `header`, both in hex.
"""

import json
import sys
from typing import Any

from confluent_kafka.schema_registry import SchemaRegistryClient, header_schema_id_serializer
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from formats import descriptor_set
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory

HEADER = "__value_schema_id"
BY_TOPIC = {"subject.name.strategy.type": "TOPIC"}


def serde(request: dict[str, Any]) -> tuple[Any, Any]:
    registry = SchemaRegistryClient({"url": request["url"]})
    settings = {**BY_TOPIC, **({"schema.id.serializer": header_schema_id_serializer} if request.get("inHeader") else {})}
    if request["schemaType"] == "AVRO":
        return AvroSerializer(registry, request["schema"], conf=settings), AvroDeserializer(registry, conf=BY_TOPIC)
    if request["schemaType"] == "JSON":
        reader = JSONDeserializer(None, schema_registry_client=registry, conf=BY_TOPIC)
        return JSONSerializer(request["schema"], registry, conf=settings), reader
    pool = descriptor_pool.DescriptorPool()
    for file in descriptor_pb2.FileDescriptorSet.FromString(descriptor_set({"texts": {}, **request})).file:
        pool.Add(file)
    kind = message_factory.GetMessageClass(pool.FindMessageTypeByName(request["message"]))
    write, read = ProtobufSerializer(kind, registry, settings), ProtobufDeserializer(kind, BY_TOPIC)
    return (
        lambda record, context: write(json_format.ParseDict(record, kind()), context),
        lambda value, context: json_format.MessageToDict(read(value, context), preserving_proto_field_name=True),
    )


def answers(request: dict[str, Any]) -> list[Any]:
    (write, read), found = serde(request), []
    for record in request.get("write", []):
        headers: dict[str, Any] = {}
        value = write(record, SerializationContext(request["topic"], MessageField.VALUE, headers))
        found.append({"value": value.hex(), "header": headers[HEADER].hex() if headers else None})
    for record in request.get("read", []):
        headers = {HEADER: bytes.fromhex(record["header"])} if record["header"] else {}
        found.append(read(bytes.fromhex(record["value"]), SerializationContext(request["topic"], MessageField.VALUE, headers)))
    return found


if __name__ == "__main__":
    json.dump(answers(json.load(sys.stdin)), sys.stdout)
