# Unpacks the interpreter on standard input, which then finishes its own install.
# Arguments: the text of unpack.py, the folder to make, the archive's size and its SHA-256.
set -e
umask 077
LC_ALL=C
export LC_ALL
for tool in tar gzip; do
    command -v $tool >/dev/null || { echo "it has neither Python 3.10+ nor $tool" >&2; exit 1; }
done
mkdir -p "${2%/*}"
draft=$(mktemp -d "${2%/*}/.draft-XXXXXX")
trap 'rm -rf "$draft"' EXIT
trap 'exit 129' HUP INT PIPE TERM
cat >"$draft/archive"
[ $(($(wc -c <"$draft/archive"))) -eq "$3" ] || { echo "the upload was cut short" >&2; exit 75; }
mkdir "$draft/tree"
(cd "$draft/tree" && tar -xzof ../archive)
"$draft/tree/bin/python3" -I -S -B -c "$1" "$2" "$3" "$4" "$draft/tree" <"$draft/archive"
