"""Text becomes stores of sequences, and those become batches without padding."""

import random
import re
from pathlib import Path

import pytest
from programs import Program
from test_train_extract import read_npy
from training_fixtures import Project, parse_logged_values

DATA = """
layer { name: "text" type: "SequenceData" top: "tokens" top: "cont" top: "targets"
        data_param { source: "store" batch_size: 4 } sequence_data_param { steps: 7 } }
layer { name: "embed" type: "Embed" bottom: "tokens" top: "embed"
        embed_param { input_dim: 6 num_output: 5 weight_filler { type: "gaussian" } } }
"""
RECURRENT_LAYER = """
layer { name: "memory" type: "LSTM" bottom: "embed" bottom: "cont" top: "memory"
        recurrent_param { num_output: 6 weight_filler { type: "gaussian" } } }
"""
SCORES = """
layer { name: "scores" type: "InnerProduct" bottom: "memory" top: "scores"
        inner_product_param { num_output: 6 axis: 2 weight_filler { type: "gaussian" } } }
layer { name: "loss" type: "SoftmaxWithLoss" bottom: "scores" bottom: "targets" top: "loss"
        softmax_param { axis: 2 } loss_param { ignore_label: -1 } }
"""
NET = DATA + RECURRENT_LAYER + SCORES
VOCABULARY = ["<eos>", *"abcde"]
WEIGHTS = "tiny_iter_2.caffemodel"
MAX_LENGTH = 20


def generate_lines(count: int) -> list[list[str]]:
    rng = random.Random(count)
    return [rng.choices(VOCABULARY[1:], k=rng.randint(1, MAX_LENGTH)) for _ in range(count)]


def format_lines(sequences: list[list[str]]) -> str:
    return "".join(" ".join(line) + "\n" for line in sequences)


def create_project(train: Program, dbtool: Program, count: int, net: str = NET) -> Project:
    project = Project(train, dbtool)
    project.write_file("text.txt", format_lines(generate_lines(count)))
    dbtool("import", "text.txt", "store", "--format", "words", "--shard-size", "32KB")
    project.write_file("net.prototxt", net)
    return project


def read_line(dbtool: Program, store: str, record: int) -> str:
    return dbtool("get", store, record, "-").stdout


def test_splits_share_one_vocabulary(dbtool: Program, tmp_path: Path) -> None:
    (tmp_path / "text").mkdir()
    (tmp_path / "text/my.train.txt").write_bytes('\ufeffthe\xa0cat\r\n\xa0\r\n  a\t"dog"  é\r\n'.encode())
    (tmp_path / "text/my.test.txt").write_text("the bird")
    (tmp_path / "text/README.txt").write_text("about this")
    assert "README.txt" in dbtool("import", "text", "out", "--format", "words").stderr
    for split, tokens in ("train", 5), ("test", 2):
        info = dbtool("info", f"out/{split}", "--json").json()
        assert info["classes"] == ["<eos>", '"dog"', "a", "bird", "cat", "the", "é"]
        assert (info["sequences"], info["tokens"]) == ("words", tokens)
    assert read_line(dbtool, "out/train", 1) == 'a "dog" é\n'
    assert [record["width"] for record in dbtool("ls", "out/train", "--json").json()] == [2, 3]
    dbtool("verify", "out/train")


def test_explicit_vocabulary_is_enforced(dbtool: Program, tmp_path: Path) -> None:
    (tmp_path / "text.txt").write_text("b a\nb c\n")
    (tmp_path / "known.txt").write_text("b\na\n")
    command = ["import", "text.txt", "out", "--format", "words", "--labels", "known.txt"]
    assert "line 2: the token 'c'" in dbtool.expect_error(*command)
    (tmp_path / "known.txt").write_text("b\na\n<unk>\n")
    dbtool(*command)
    assert dbtool("info", "out", "--json").json()["classes"] == ["<eos>", "b", "a", "<unk>"]
    assert read_line(dbtool, "out", 1) == "b <unk>\n"


def test_other_commands_preserve_or_reject_sequences(dbtool: Program, tmp_path: Path) -> None:
    for name, text in ("one", "zé b\nbz\n"), ("two", "ab\n"):
        (tmp_path / f"{name}.txt").write_bytes(text.encode())
        dbtool("import", f"{name}.txt", name, "--format", "characters")
    dbtool("merge", "one", "two", "both")
    assert [read_line(dbtool, "both", record) for record in (0, 2)] == ["zé b\n", "ab\n"]
    dbtool("import", "two.txt", "one", "--format", "characters", "--append")
    assert dbtool("info", "one", "--json").json()["tokens"] == 8
    (tmp_path / "one/manifest.json").unlink()
    dbtool("repair", "one", "repaired", status=None)
    assert [read_line(dbtool, "repaired", record) for record in (0, 2)] == ["zé b\n", "ab\n"]
    dbtool("split", "both", "parts", "--parts", "a=2,b=1")
    assert read_line(dbtool, "parts/b", 0) in ("zé b\n", "bz\n", "ab\n")

    assert "of characters" in dbtool.expect_error("import", "two.txt", "two", "--format", "words", "--append")
    for command in ["mean", "two", "out"], ["lint", "two"], ["export", "two", "out", "--format", "folder"]:
        assert "holds sequences" in dbtool.expect_error(*command)
    assert "sequences" in dbtool.expect_error(
        "import", "two.txt", "out", "--format", "words", "--gray", status=2
    )
    (tmp_path / "old.txt").write_bytes(b"fine\ncaf\xe9\n")
    assert "line 2: is not UTF-8" in dbtool.expect_error("import", "old.txt", "out", "--format", "words")


def test_epoch_has_each_sequence_once_with_little_padding(train: Program, dbtool: Program) -> None:
    project = create_project(train, dbtool, 500)
    project.run_solver(max_iter=2)
    outputs = ["--blobs", "tokens,cont,targets", "--out", "0.npy,1.npy,2.npy"]
    train("extract", "--model", "net.prototxt", "--weights", WEIGHTS, *outputs)
    slots = list(zip(*(read_npy(project.directory / f"{top}.npy")[1] for top in range(3)), strict=True))
    sequences: list[list[str]] = []
    for stream in range(4):
        previous_token = 0.0
        for token, cont, target in slots[stream::4]:
            assert (token, cont) == (previous_token, previous_token != 0)
            if target >= 0 and not cont:
                sequences.append([])
            if target > 0:
                sequences[-1].append(VOCABULARY[int(target)])
            previous_token = max(target, 0)
        assert previous_token == 0
    assert sorted(sequences) == sorted(generate_lines(500))
    assert sum(target >= 0 for _, _, target in slots) > 0.98 * len(slots)


@pytest.mark.parametrize("kind", ["LSTM", "RNN"])
def test_packed_loss_equals_the_sum_of_unpacked_losses(train: Program, dbtool: Program, kind: str) -> None:
    net = NET.replace("LSTM", kind)
    project = create_project(train, dbtool, 500, net)
    project.run_solver(max_iter=2)

    def compute_total_loss(name: str, sequences: list[list[str]], steps: int, streams: int) -> float:
        """Summed over the targets."""
        project.write_file(f"{name}.txt", format_lines(sequences))
        dbtool("import", f"{name}.txt", name, "--format", "words", "--labels", "store/labelmap.prototxt")
        project.write_file("net.prototxt", net.replace("steps: 7", f"steps: {steps}"))
        mean: float = project.score_weights(WEIGHTS, "--test-data", name, "--batch-size", streams)["loss"]
        return mean * sum(len(line) + 1 for line in sequences)

    # With one stream, and batches exactly as long as the sequences, they run one at a time.
    lengths = 1, 6, 11, MAX_LENGTH
    mixed = [line for line in generate_lines(500) if len(line) in lengths]
    unpacked_losses = [
        compute_total_loss(f"only{n}", [line for line in mixed if len(line) == n], n + 1, 1) for n in lengths
    ]
    assert compute_total_loss("mixed", mixed, 7, 4) == pytest.approx(sum(unpacked_losses), rel=1e-5)


def test_a_resumed_run_gets_the_same_batches(train: Program, dbtool: Program) -> None:
    project = create_project(train, dbtool, 9, DATA + SCORES.replace('"memory"', '"embed"'))
    uninterrupted = parse_logged_values(project.run_solver(iter_size=2, snapshot=7).stderr, "loss")
    weights = project.read_file("tiny_iter_20.caffemodel")
    resumed = parse_logged_values(
        project.run_solver("--snapshot", "tiny_iter_7.solverstate", iter_size=2).stderr, "loss"
    )
    assert 7 in resumed and resumed.items() <= uninterrupted.items()
    assert project.read_file("tiny_iter_20.caffemodel") == weights
    assert parse_logged_values(project.run_solver("--seed", 5, iter_size=2).stderr, "loss") != uninterrupted


def test_net_is_validated_against_the_sequences(train: Program, dbtool: Program) -> None:
    project = create_project(train, dbtool, 9, NET.replace("input_dim: 6", "input_dim: 4"))
    assert "sized for 4 tokens" in project.expect_solver_error()
    assert "input_dim 4 -> 6" in project.run_solver("--num-classes", "auto", max_iter=2).stderr
    project.write_file("net.prototxt", NET.replace("ignore_label: -1", ""))
    assert "ignore_label: -1" in project.expect_solver_error(test_iter=1, test_interval=5)
    project.write_file("net.prototxt", NET.replace('"store"', '"absent"'))
    timed = train("time", "--model", "net.prototxt", "--iterations", 1, "--json")
    assert "random input" in timed.stderr
    assert [layer["type"] for layer in timed.json()["layers"]] == re.findall(
        r'layer {[^{]*?type: "(\w+)"', NET
    )
    project.write_file("net.prototxt", 'layer { type: "Data" top: "x" data_param { source: "store" } }')
    assert "SequenceData" in train.expect_error("time", "--model", "net.prototxt")
