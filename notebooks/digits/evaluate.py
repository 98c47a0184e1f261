"""Score the saved model, digit by digit, on images that it has not seen."""

import pickle
from pathlib import Path

import dataset
from sklearn.metrics import classification_report

_, images, _, labels = dataset.load()
model = pickle.loads((Path.home() / "model.pkl").read_bytes())
print(classification_report(labels, model.predict(images), digits=3))
