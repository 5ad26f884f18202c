"""Trained speech models."""

import json
import shutil
from pathlib import Path

import numpy as np
import transformers
from huggingface_hub import hf_hub_download

from .exporting import export, random_tensor
from .store import Inputs


def whisper_encoder(target: Path) -> None:
    model = transformers.WhisperModel.from_pretrained("openai/whisper-tiny", attn_implementation="eager").encoder
    inputs = {"input_features": random_tensor(2, 80, 3000)}
    export(target, model, inputs, ["last_hidden_state"], {"input_features": "batch", "last_hidden_state": "batch"})


def kokoro(target: Path) -> None:
    """The published ONNX file."""
    shutil.copyfile(hf_hub_download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"), target)


def kokoro_int8(target: Path) -> None:
    """The published file with dynamic int8 quantisation."""
    shutil.copyfile(hf_hub_download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model_quantized.onnx"), target)


def piper(target: Path) -> Inputs:
    """The published ONNX file, and inputs that say "hello world" with the voice's own settings."""
    repository, name = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    shutil.copyfile(hf_hub_download(repository, name), target)
    voice = json.loads(Path(hf_hub_download(repository, f"{name}.json")).read_text(encoding="utf-8"))
    # ^ starts, _ follows each symbol, and $ ends.
    symbols = "_".join("^həloʊ wɜld$")
    ids = [number for symbol in symbols for number in voice["phoneme_id_map"][symbol]]
    scales = [voice["inference"][key] for key in ("noise_scale", "length_scale", "noise_w")]
    return {
        "input": np.array([ids], np.int64),
        "input_lengths": np.array([len(ids)], np.int64),
        "scales": np.array(scales, np.float32),
    }
