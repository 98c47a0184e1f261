"""Keeps the includable SSH config true as clusters come and go, once the user has asked for it."""

from __future__ import annotations

import logging

from sky_jupyter.home import Home
from sky_jupyter.ssh_hosts import SshFolder
from sky_jupyter.state import queries
from sky_jupyter.state.database import Database
from sky_jupyter.state.signals import owner_topic

logger = logging.getLogger(__name__)


async def keep_ssh_config(database: Database, home: Home, owner: str) -> None:
    folder = SshFolder(home)
    written = None
    with database.signals.listen(owner_topic(owner)) as changes:
        while True:
            try:
                if folder.config.exists() and (counts := _node_counts(database, owner)) != written:
                    folder.write_config(counts)
                    written = counts
            except OSError as error:
                logger.warning("Could not update %s: %s", folder.config, error)
            await changes.wait()


def _node_counts(database: Database, owner: str) -> dict[str, int]:
    with database.read() as session:
        return {each.name: each.num_nodes for each in queries.matching_clusters(session, owner, ())}
