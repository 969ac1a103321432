"""Writes and reads records with Apache Avro's and Google's own libraries.

Standard input has a schema as the registry gives it, the texts that it refers to, and the records to `write` (JSON) or
to `read` (hex). Standard output gets the other form of each. With neither, it gets a descriptor set.
"""

import datetime
import decimal
import io
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import avro.io
import avro.name
import avro.schema
import grpc_tools
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory
from grpc_tools import protoc

# What JSON has no type for is written as an object with one of these names.
TAGGED: dict[str, Any] = {
    "$date": datetime.date.fromisoformat,
    "$time": datetime.datetime.fromisoformat,
    "$decimal": decimal.Decimal,
    "$bytes": bytes.fromhex,
}


def untag(value: dict[str, Any]) -> Any:
    return next((read(value[tag]) for tag, read in TAGGED.items() if tag in value), value)


def tag(value: Any) -> dict[str, str]:
    if isinstance(value, datetime.date):
        return {"$time" if isinstance(value, datetime.datetime) else "$date": value.isoformat()}
    return {"$bytes": value.hex()} if isinstance(value, bytes) else {"$decimal": str(value)}


def with_avro(request: dict[str, Any]) -> list[Any]:
    names = avro.name.Names()
    for text in [*request["texts"].values(), request["schema"]]:
        schema = avro.schema.make_avsc_object(json.loads(text), names)
    answers = []
    for record in request.get("write", []):
        out = io.BytesIO()
        avro.io.DatumWriter(schema).write(record, avro.io.BinaryEncoder(out))
        answers.append(out.getvalue().hex())
    for digits in request.get("read", []):
        source = io.BytesIO(bytes.fromhex(digits))
        answers.append(avro.io.DatumReader(schema).read(avro.io.BinaryDecoder(source)))
        assert not source.read(), "bytes are left over"
    return answers


def descriptor_set(request: dict[str, Any]) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        for name, text in {**request["texts"], "own.proto": request["schema"]}.items():
            Path(folder, name).write_text(text)
        includes = [f"-I{folder}", f"-I{Path(grpc_tools.__path__[0], '_proto')}"]
        assert protoc.main(["protoc", *includes, "--include_imports", f"-o{folder}/set", "own.proto"]) == 0
        return Path(folder, "set").read_bytes()


def with_protobuf(request: dict[str, Any]) -> list[Any]:
    compiled, pool = descriptor_set(request), descriptor_pool.DescriptorPool()
    if "write" not in request and "read" not in request:
        return [compiled.hex()]
    for file in descriptor_pb2.FileDescriptorSet.FromString(compiled).file:
        pool.Add(file)
    first = next(iter(pool.FindFileByName("own.proto").message_types_by_name.values()))
    kind = message_factory.GetMessageClass(first)
    answers: list[Any] = []
    for record in request.get("write", []):
        answers.append(json_format.ParseDict(record, kind(), descriptor_pool=pool).SerializeToString().hex())
    for digits in request.get("read", []):
        message = kind.FromString(bytes.fromhex(digits))
        size = message.ByteSize()
        message.DiscardUnknownFields()
        assert message.ByteSize() == size, "it has unknown fields"
        answers.append(json_format.MessageToDict(message, preserving_proto_field_name=True, descriptor_pool=pool))
    return answers


if __name__ == "__main__":
    asked = json.load(sys.stdin, object_hook=untag)
    json.dump((with_protobuf if asked.get("schemaType") == "PROTOBUF" else with_avro)(asked), sys.stdout, default=tag)
