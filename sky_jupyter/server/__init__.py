"""The jupyter-server extension: the API in the broker, and forwarding to it in any other."""
