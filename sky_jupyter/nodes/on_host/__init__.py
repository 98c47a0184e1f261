"""Scripts that the broker runs on a host before the runtime is there. Python 3.10, or POSIX sh."""
