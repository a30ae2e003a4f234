#!/bin/sh
# Every command on a small spec, through the installed `spikecli`, in a folder that is thrown away.
set -eu
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"

try() {
    echo "spikecli $*"
    spikecli "$@" > output.txt
}

try specs smoke
for command in pca lamp amp; do
    try "$command" smoke.yaml --out "$command.h5"
done
try run smoke.yaml --out run.h5
try se --prior sign --delta 0.5:2:4 --out se.h5
try phase-diagram --prior sign --alpha 1,2,4 --delta 0.5:4:8 --out phase-diagram.h5
try rie --m 100 --delta 0.5,1 --out rie.h5
try plot se.h5 amp.h5 --out overlay.pdf
try show run.h5 --csv run.csv
try schema
for name in pca lamp amp run se phase-diagram rie; do
    test -s "$name.h5"
    test -s "$name.png"
done
test -s overlay.pdf
test -s run.csv
