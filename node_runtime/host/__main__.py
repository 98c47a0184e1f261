"""`python -m node_runtime.host`: serve calls on standard input. With `relay PORT`, be a pipe."""

import sys

if __name__ == "__main__":
    if sys.argv[1:2] == ["relay"]:
        from node_runtime.host.relay import relay

        relay(int(sys.argv[2]))
    else:
        from node_runtime.host.service import serve

        serve()
