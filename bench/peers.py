"""Installs the peers from conda-forge and PyPI, once, outside the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

PEERS_DIRECTORY = Path(os.environ.get("SHARDLINE_PEERS", Path.home() / ".cache" / "shardline-peers"))


def ensure_environment(name: str, required_file: str, *packages: str) -> Path:
    """Creates the environment `name` unless it has `required_file`, and returns that file's path."""
    directory = PEERS_DIRECTORY / name
    if not (directory / required_file).exists():
        installer = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
        if not installer:
            sys.exit(f"{name} comes from conda-forge: install micromamba, mamba or conda, and try again")
        print(f"Installing from conda-forge into {directory}: {' '.join(packages)}", file=sys.stderr)
        options = ["--yes", "--quiet", "--override-channels", "--channel", "conda-forge"]
        subprocess.run([installer, "create", *options, "--prefix", str(directory), *packages], check=True)
    return directory / required_file


def install_caffe() -> Path:
    program = ensure_environment("caffe", "bin/caffe", "caffe")
    # conda-forge's Caffe was linked with OpenCV 4.2, but asks for a later one.
    for module in ("core", "imgproc", "imgcodecs"):
        library = f"lib/libopencv_{module}.so.4.2"
        link = PEERS_DIRECTORY / "caffe" / library
        if not link.exists():
            link.unlink(missing_ok=True)
            link.symlink_to(ensure_environment("opencv42", library, "libopencv=4.2.0").resolve())
    return program


def install_torch_python() -> Path:
    return ensure_environment("torch", "bin/python", "python=3.12", "pytorch-cpu")


def install_torchvision_python() -> Path:
    """A separate environment, so that torchvision cannot change the benchmarked PyTorch version."""
    return ensure_environment("torchvision", "bin/python", "python=3.12", "pytorch-cpu", "torchvision")


def install_inference_python() -> Path:
    """PyTorch's packages, with OpenCV and ONNX Runtime from their official wheels."""
    directory = PEERS_DIRECTORY / "inference"
    python, stamp_file = directory / "bin/python", directory / "installed"
    if not stamp_file.exists():
        packages = ["opencv-python-headless<5", "onnxruntime", "onnx"]  # OpenCV 5 reads no Caffe models.
        print(f"Installing from PyPI into {directory}: {' '.join(packages)}", file=sys.stderr)
        subprocess.run(
            [install_torch_python(), "-m", "venv", "--system-site-packages", directory], check=True
        )
        subprocess.run([python, "-m", "pip", "install", "--quiet", *packages], check=True)
        stamp_file.touch()
    return python


def install_dali_python() -> Path:
    return ensure_environment("dali", "bin/python", "nvidia-dali-python")
