"""A host that several clusters share: what it has, and which node holds what.

Everything here blocks, takes and returns dataclasses that `wire.to_json` can carry, and raises
`HostError`, so a provider can call it in a thread or on another machine.
"""
