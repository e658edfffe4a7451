"""Reads and rewrites just enough of a Caffe net's text for the peers to run it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

TOKEN = re.compile(r"""#[^\n]*|("[^"]*"|'[^']*'|[][{}]|[\w.+-]+)""")


@dataclass
class Message:
    """Fields in the file's order. A scalar keeps its quotes, so that it can be written back."""

    fields: list[tuple[str, "str | Message"]] = field(default_factory=list)

    def get_strings(self, name: str) -> list[str]:
        return [value.strip("\"'") for key, value in self.fields if key == name and isinstance(value, str)]

    def get_string(self, name: str, default: str = "") -> str:
        return next(iter(self.get_strings(name)), default)

    def get_int(self, name: str, default: int = 0) -> int:
        return int(self.get_string(name, str(default)))

    def get_float(self, name: str, default: float) -> float:
        return float(self.get_string(name, str(default)))

    def get_floats(self, name: str) -> list[float]:
        return [float(value) for value in self.get_strings(name)]

    def get_children(self, name: str) -> list["Message"]:
        return [value for key, value in self.fields if key == name and isinstance(value, Message)]

    def get_child(self, name: str) -> "Message":
        return next(iter(self.get_children(name)), Message())

    def __str__(self) -> str:
        return " ".join(
            f"{key}: {value}" if isinstance(value, str) else f"{key} {{ {value} }}"
            for key, value in self.fields
        )


def read_message(tokens: Iterator[str]) -> Message:
    message = Message()
    while (key := next(tokens, "}")) != "}":
        value = next(tokens, "")
        for item in iter(tokens.__next__, "]") if value == "[" else [value]:
            message.fields.append((key, read_message(tokens) if item == "{" else item))
    return message


def is_training_layer(layer: Message) -> bool:
    included = [rule.get_string("phase", "TRAIN") for rule in layer.get_children("include")]
    excluded = [rule.get_string("phase") for rule in layer.get_children("exclude")]
    return (not included or "TRAIN" in included) and "TRAIN" not in excluded


def read_net(path: Path) -> Message:
    return read_message(token for token in TOKEN.findall(path.read_text()) if token)


def read_training_layers(path: Path) -> list[Message]:
    """Those in the old `layers` syntax keep their types in capitals, such as INNER_PRODUCT."""
    net = read_net(path)
    return [
        layer for layer in net.get_children("layer") + net.get_children("layers") if is_training_layer(layer)
    ]
