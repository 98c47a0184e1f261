"""Leaving nothing of a test's home running."""

from sky_jupyter.client import Client
from sky_jupyter.home import Home


def take_everything_down(path):
    home = Home(path)
    if home.database.exists():
        client = Client(home)
        client.down("*").wait(60)
        for secret in client.list_secrets():
            client.delete_secret(secret.name)


def dispose_of(path):
    try:
        take_everything_down(path)
    finally:
        Client(Home(path)).api_stop()
