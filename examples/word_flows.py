"""Rank documents by the word mover's distance from a query, and draw which words move where.

The vectors are the input embeddings of a BERT-style model, named as on the Hugging Face hub or by
a folder that holds its `vocab.txt` and `model.safetensors`. Needs huggingface_hub and safetensors.
"""

import argparse
from pathlib import Path

import numpy as np
from huggingface_hub import snapshot_download
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from safetensors import safe_open
from sklearn.feature_extraction.text import CountVectorizer

from kantor.text import WordMover

QUERY = "A physician treats sick children in the village"
DOCUMENTS = [
    "Shares fell sharply as the bank raised rates",
    "The doctor heals ill kids in a small town",
    "Our team scored twice and won the match",
    "Nurses care for patients at the city hospital",
    "Young boys play football in the park",
    "Heavy rain flooded the northern valley",
]


def load_vectors(model):
    """Return a mapping of words to unit vectors."""
    files = ["vocab.txt", "model.safetensors"]
    folder = Path(model if Path(model).is_dir() else snapshot_download(model, allow_patterns=files))
    with safe_open(folder / "model.safetensors", "numpy") as weights:
        names = weights.keys()
        table = weights.get_tensor(next(n for n in names if n.endswith("word_embeddings.weight")))
    table = table - table.mean(axis=0)
    table /= np.linalg.norm(table, axis=1, keepdims=True)
    words = (folder / "vocab.txt").read_text(encoding="utf-8").removesuffix("\n").split("\n")
    return dict(zip(words, table, strict=True))


def draw_flows(axes, flows, colours):
    sources = list(dict.fromkeys(flow.source for flow in flows))
    targets = list(dict.fromkeys(flow.target for flow in flows))
    left, right = (
        {word: (k + 0.5) / len(side) for k, word in enumerate(side)} for side in (sources, targets)
    )
    along = np.linspace(0, 1, 40)
    for source, target, mass, distance in reversed(flows):
        height = left[source] + (right[target] - left[source]) * (1 - np.cos(np.pi * along)) / 2
        colour = colours.to_rgba(distance)
        axes.plot(along, height, color=colour, linewidth=60 * mass, solid_capstyle="butt")
    for word, height in left.items():
        axes.text(-0.04, height, word, ha="right", va="center")
    for word, height in right.items():
        axes.text(1.04, height, word, ha="left", va="center")
    axes.set(xlim=(-0.5, 1.5), ylim=(1, 0))
    axes.set_axis_off()


def main(path, model):
    tokenise = CountVectorizer(stop_words="english").build_analyzer()
    query, documents = tokenise(QUERY), [tokenise(text) for text in DOCUMENTS]
    mover = WordMover(load_vectors(model)).fit(documents)
    (distances,), (ranking,) = mover.kneighbors([query], len(documents))
    print(QUERY)
    for distance, index in zip(distances, ranking, strict=True):
        print(f"  {distance:.3f}  {DOCUMENTS[index]}")

    figure = Figure(figsize=(14, 4.5), layout="constrained")
    figure.suptitle(f"From “{QUERY}” to its nearest documents")
    colours = ScalarMappable(Normalize(0, 1.5), colormaps["viridis"])
    panels = figure.subplots(1, 3)
    for axes, distance, index in zip(panels, distances, ranking, strict=False):
        draw_flows(axes, mover.flows(query, documents[index]), colours)
        axes.set_title(f"{DOCUMENTS[index]}\n{distance:.3f}", fontsize=11)
    figure.colorbar(colours, ax=panels, label="distance between the words")
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=100)
    print(f"Wrote {path}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", nargs="?", type=Path, default=Path("word_flows.png"))
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
    arguments = parser.parse_args()
    main(arguments.picture, arguments.model)
