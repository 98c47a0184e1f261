"""Many files to or from the Hugging Face Hub, leaving out those that are already there."""

from __future__ import annotations

import concurrent.futures
import threading
from collections.abc import Callable, Mapping
from pathlib import Path

from .contract import Transferred, TransferStopped, Watcher
from .hf_files import HubFile
from .hf_hub import Hub

_AT_ONCE = 8
_REPORT_SECONDS = 0.25
# An upload reports, and can be stopped, between batches.
_BATCH_FILES, _BATCH_BYTES = 500, 256 << 20


def upload(
    files: Mapping[str, Path],
    there: Mapping[str, HubFile],
    add: Callable[[list[tuple[Path, str]]], None],
    watcher: Watcher,
) -> Transferred:
    sizes = {}
    for key, path in files.items():
        watcher.heed_stop()
        if key not in there or not there[key].matches(path):
            sizes[key] = path.stat().st_size
    total, done, reported = sum(sizes.values()), 0, 0
    batch: list[tuple[Path, str]] = []
    for count, (key, size) in enumerate(sizes.items(), 1):
        batch.append((files[key], key))
        done += size
        if count == len(sizes) or len(batch) == _BATCH_FILES or done - reported >= _BATCH_BYTES:
            _report(watcher, reported, total)
            watcher.heed_stop()
            add(batch)
            batch, reported = [], done
    _report(watcher, total, total)
    return Transferred(len(sizes), total)


def download(hub: Hub, files: Mapping[Path, HubFile], watcher: Watcher) -> Transferred:
    due = {}
    for target, file in files.items():
        watcher.heed_stop()
        if not file.matches(target):
            due[target] = file
    total = sum(file.info.size_bytes for file in due.values())
    done, counting, is_over = 0, threading.Lock(), False

    def advance(count: int) -> None:
        nonlocal done
        with counting:
            done += count
        if is_over:
            raise TransferStopped

    # Progress is reported from the caller's thread, so that what it raises ends the transfer.
    _report(watcher, 0, total)
    watcher.heed_stop()
    with hub.client() as client, concurrent.futures.ThreadPoolExecutor(_AT_ONCE) as pool:
        try:
            for saving in [pool.submit(due[path].save, hub, client, path, advance) for path in due]:
                while concurrent.futures.wait([saving], _REPORT_SECONDS).not_done:
                    _report(watcher, done, total)
                    watcher.heed_stop()
                saving.result()
                _report(watcher, done, total)
                watcher.heed_stop()
        finally:
            is_over = True
            pool.shutdown(cancel_futures=True)
    return Transferred(len(due), total)


def _report(watcher: Watcher, done: int, total: int) -> None:
    if total:
        watcher.report(min(done, total), total)
