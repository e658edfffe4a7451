"""data.yaml is read as YAML, and malformed or oversized YAML is refused with its file, line and remedy."""

from pathlib import Path

import pytest
from layouts import IMAGE, YOLO_BOX, create_box, import_dataset, write_files
from programs import Program

TRAIN = "train: images/a\n"
NAMES = "names: [cat, dog]\n"


def write_dataset(root: Path, config: str | bytes) -> Path:
    labels = f"0 {YOLO_BOX}\n1 {YOLO_BOX}\n"
    return write_files(root / "d", {"pets.yaml": config, "images/a/x.jpg": IMAGE, "labels/a/x.txt": labels})


def make_alias_bomb(template: str) -> str:
    levels = (f"a{i + 1}: &a{i + 1} " + template % ", ".join([f"*a{i}"] * 9) + "\n" for i in range(30))
    return "a0: &a0 {0: cat}\n" + "".join(levels)


VALID_CONFIGS: dict[str, str | bytes] = {
    "aliases": "x: [&d images/a, &n [cat, dog]]\ntrain: [*d]\nnames: *n\n",
    "merge": "a: &a {train: images/a, names: [x]}\nb: &b {train: absent}\n<<: [*a, *b]\n" + NAMES,
    "merged_names": TRAIN + "a: &a {0: cat, 1: x}\nb: &b {0: x}\nnames:\n  1: dog\n  <<: [*a, *b]\n",
    "repeated_number": TRAIN + "names: {0: cat, 1: x, 1: dog}\n",
    "multi_line_list": "train:\n  images/a\nnames: [\n  cat, # ]\n  dog,\n]\n",
    "flow_root": '{"train": "images/a", "names": {"0": "cat", "1": "dog"}}',
    "windows": "\ufeffpath: C:\\Users\\me\r\ntrain:\t'images\\a'\t# c\r\nnames:\r\n- cat\r\n- dog\r\n",
    "utf_16": (TRAIN + NAMES).encode("utf-16"),
    "script": TRAIN + NAMES + "download: |\n  names: [\n  \tprint('\"')\n",
    "documents": f"---\n{TRAIN}{NAMES}---\n",
    "unused_alias_bomb": make_alias_bomb("[%s]") + TRAIN + NAMES,
}

INVALID_CONFIGS: dict[str, tuple[str | bytes, int | None, str]] = {
    "tab_indentation": (TRAIN + "names:\n\t0: cat\n", 3, "use spaces"),
    "unknown_escape": ('path: "C:\\Users\\me"\n' + NAMES, 1, "use single quotes"),
    "accidental_escape": (NAMES + 'train: "images\\a"\n', 2, "use single quotes"),
    "zero_byte": ('names: ["a\\0b"]\n', 1, "use single quotes"),
    "latin_1": (NAMES.encode() + b"# caf\xe9 noir\n", 2, "save the file as UTF-8"),
    "unclosed_bracket": ("names: [cat,\n  dog\n" + TRAIN, 3, "close each bracket"),
    "no_space_in_pair": ("names:[cat,dog]\n", 1, "a space after the colon"),
    "no_space_in_items": ("names:\n  0:cat\n  1:dog\n", 2, "write '- name' or '0: name'"),
    "misindented_item": ("names:\n- cat\n  - dog\n", 2, "equal indentation"),
    "undefined_alias": (TRAIN + "names: *absent\n", 2, "quote values"),
    "recursive_list": ("names: &a [*a]\n", 1, "cannot read"),
    "merge_cycle": ("names: &a {<<: *a}\n", 1, "cycle"),
    "merge_bomb": (make_alias_bomb("{<<: [%s]}") + "names: *a30\n", None, "aliases expand too far"),
    "scalar_bomb": (f"a: &a {'x' * 9999}\nnames: [{'*a, ' * 9999}]\n", 1, "aliases expand too far"),
    "deep_flow": ("names: " + "[" * 1_000_000, 1, "100 nesting levels"),
    "deep_block": ("names:\n" + "- " * 1_000_000, 2, "100 nesting levels"),
    "many_anchors": ("names:\n" + "".join(f"- &a{i} x\n" for i in range(2000)), 1002, "1000 anchors"),
}


@pytest.mark.parametrize("case", VALID_CONFIGS)
def test_valid_yaml_is_imported(dbtool: Program, tmp_path: Path, case: str) -> None:
    write_dataset(tmp_path, VALID_CONFIGS[case])
    assert import_dataset(dbtool, "d").get_boxes("train") == {"x": [create_box("cat"), create_box("dog")]}


@pytest.mark.parametrize("case", INVALID_CONFIGS)
def test_invalid_yaml_is_refused(dbtool: Program, tmp_path: Path, case: str) -> None:
    config, line, remedy = INVALID_CONFIGS[case]
    write_dataset(tmp_path, config)
    message = dbtool.expect_error("import", "d", "out")
    assert (f"pets.yaml: line {line}: " if line else "pets.yaml: line ") in message
    assert remedy in message


def test_a_null_name_keeps_its_number(dbtool: Program, tmp_path: Path) -> None:
    write_dataset(tmp_path, TRAIN + "names: [null, 'null']\n")
    assert import_dataset(dbtool, "d").get_boxes("train") == {"x": [create_box("0"), create_box("null")]}


def test_unrelated_invalid_yaml_is_ignored(dbtool: Program, tmp_path: Path) -> None:
    write_files(write_dataset(tmp_path, TRAIN + NAMES), {"database.yml": "a: {{ b\n", "empty.yaml": ""})
    assert import_dataset(dbtool, "d").counts == {"train": 1}
