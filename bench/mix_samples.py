"""Real inputs for the models of bench/mix: one set to search on, and another to measure on."""

from pathlib import Path
from typing import Any

import numpy as np
import skimage
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Tokenizer

Sample = dict[str, NDArray[Any]]

TEXTS = (
    "The committee met on Tuesday to discuss the budget, and postponed the vote until the figures were audited.",
    "Translate to German: Where is the nearest railway station, and when does the last train leave?",
    "In 1969, two astronauts spent about 21 hours on the Moon and brought back 21.5 kg of rock.",
    "def mean(values):\n    return sum(values) / len(values)",
    "Summarize: Heavy rain closed the mountain road, so the match was moved to Sunday and tickets stay valid.",
    "Thanks! That was exactly what I needed.",
)
OTHER_TEXTS = (
    "Photosynthesis turns light, water and carbon dioxide into sugar, and gives off oxygen as it does so.",
    "Question: if a shirt costs $25 after a discount of 20%, what did it cost before?",
    "She opened the letter twice, read it once, and put it back in the drawer with the others.",
    "Please reset my password; the link in your last e-mail has expired.",
)
#: Sentences to convert t5-small on, and prompts of its own tasks, whose prefixes raise its activations.
PLAIN_TEXTS = (
    *OTHER_TEXTS[::2],
    TEXTS[0],
    TEXTS[2],
    "The old bridge was closed for repairs during most of the winter.",
    "My neighbour grows tomatoes and beans on her balcony.",
)
PREFIXES = (
    "translate English to German: ",
    "translate English to French: ",
    "translate English to Romanian: ",
    "summarize: ",
    "cola sentence: ",
    "sst2 sentence: ",
    "stsb sentence1: A man sings. sentence2: ",
    "mnli hypothesis: It is late. premise: ",
    "question: What happened? context: ",
    "",
)
PROMPTS = tuple(
    prefix + text
    for prefix in PREFIXES
    for text in ("The house is wonderful.", "Heavy rain closed the mountain road, so the match was moved to Sunday.")
)
#: Photographs that come with scikit-image.
PHOTOS = ("astronaut.png", "coffee.png", "camera.png", "motorcycle_left.png", "grass.png", "coins.png")
OTHER_PHOTOS = ("chelsea.png", "rocket.jpg", "ihc.png", "gravel.png")


def text_sample(repository: str, text: str) -> Sample:
    ids = np.array([Tokenizer.from_file(hf_hub_download(repository, "tokenizer.json")).encode(text).ids])
    return {"input_ids": ids, "attention_mask": np.ones_like(ids)}


def t5_sample(text: str) -> Sample:
    return text_sample("google/flan-t5-small", text)


def t5_small_sample(text: str) -> Sample:
    return text_sample("google-t5/t5-small", text)


def smollm2_sample(text: str) -> Sample:
    """A prompt, with an empty cache."""
    sample = text_sample("HuggingFaceTB/SmolLM2-135M-Instruct", text)
    sample["position_ids"] = np.arange(sample["input_ids"].size)[None]
    names = (f"past_key_values.{layer}.{role}" for layer in range(30) for role in ("key", "value"))
    return sample | dict.fromkeys(names, np.zeros((1, 3, 0, 64), np.float32))


def photo_sample(name: str) -> Sample:
    image = skimage.io.imread(Path(skimage.data_dir, name))
    image = skimage.color.gray2rgb(image) if image.ndim == 2 else image[..., :3]
    side = min(image.shape[:2])
    top, left = ((extent - side) // 2 for extent in image.shape[:2])
    square = skimage.transform.resize(image[top : top + side, left : left + side], (224, 224))
    normalised = (square - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    return {"input": normalised.transpose(2, 0, 1)[None].astype(np.float32)}


def save_samples(samples: list[Sample], folder: Path) -> Path:
    for number, sample in enumerate(samples):
        (folder / f"test_data_set_{number}").mkdir(parents=True, exist_ok=True)
        np.savez(folder / f"test_data_set_{number}/inputs.npz", allow_pickle=False, **sample)
    return folder
