"""The 1,797 handwritten digits that come with scikit-learn, always split the same way."""

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split


def load():
    """Return the training images, test images, training labels and test labels."""
    images, labels = load_digits(return_X_y=True)
    return train_test_split(images / 16, labels, test_size=0.25, stratify=labels, random_state=0)
