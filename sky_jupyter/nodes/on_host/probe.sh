# Prints what the installer must know of a host, as "sky-jupyter KEY VALUE" lines. Changes nothing.
say() { printf '\nsky-jupyter %s %s\n' "$1" "$2"; }

machine=$(uname -m)
say system "$(uname -s)"
say machine "$machine"
say home "$HOME"
say libc "$(getconf GNU_LIBC_VERSION 2>/dev/null || ldd --version 2>&1 | head -n 1)"
for folder in "$HOME"/.sky-jupyter/runtimes/*/sky-jupyter-claims; do
    folder=${folder%/*}
    [ -d "$folder" ] && say present "${folder##*/}"
done

check='
import os, sys, _ssl, _ctypes, _hashlib, zlib, fcntl
from importlib.machinery import EXTENSION_SUFFIXES, PathFinder
assert sys.version_info >= (3, 10) and sys.maxsize > 2**32 and ".abi3.so" in EXTENSION_SUFFIXES
assert "t" not in sys.abiflags and os.uname().machine == sys.argv[1]
assert "musl" not in EXTENSION_SUFFIXES[0]
assert all(map(PathFinder.find_spec, "asyncio ctypes http json ssl venv xml zipfile".split()))
print("\nsky-jupyter python " + os.path.realpath(sys.executable))
'
# The system's own comes first: an environment of the user's may be deleted under our nodes.
case :$PATH: in *:/usr/bin:*) PATH=/usr/bin:$PATH ;; esac
IFS=:
set -f
for folder in $PATH; do
    case $folder in /*) ;; *) continue ;; esac
    set +f
    for python in "$folder/python3" "$folder"/python3.[1-9][0-9]; do
        [ -x "$python" ] && "$python" -I -S -c "$check" "$machine" 2>/dev/null </dev/null && exit
    done
done
exit 0
