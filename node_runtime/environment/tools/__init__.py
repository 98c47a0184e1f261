"""`conda` and `uv` for a node's jobs. The programs behind them are fetched on first use."""
