"""The broker's process. `sky_jupyter.discovery` starts it."""

from sky_jupyter.server.daemon import main

main()
