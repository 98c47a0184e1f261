"""Train a small neural network, and save it in the cluster's home folder."""

import argparse
import pickle
from pathlib import Path

import dataset
from sklearn.neural_network import MLPClassifier
from tqdm import trange

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--epochs", type=int, default=100)
parser.add_argument("--hidden", type=int, default=64, help="units in the hidden layer")
parser.add_argument("--name", default="model", help="saved as ~/NAME.pkl")
args = parser.parse_args()

images, test_images, labels, test_labels = dataset.load()
model = MLPClassifier([args.hidden], batch_size=32, random_state=0)
with trange(args.epochs, desc="training", unit="epoch") as epochs:
    for _ in epochs:
        model.partial_fit(images, labels, classes=range(10))
        epochs.set_postfix(loss=f"{model.loss_:.4f}", refresh=False)

(Path.home() / f"{args.name}.pkl").write_bytes(pickle.dumps(model))
print(f"Saved ~/{args.name}.pkl")
print(f"Test accuracy: {model.score(test_images, test_labels):.3f}")
