#!/bin/sh
# agent.sh TRIES: a stand-in for an agent, with no model behind it. Each try applies one of the
# prepared edits in edits.txt, drawn by a hash, and goes on while the project's check.sh fails.
task=$(basename "$PWD")

draw() {
    case $(echo "$task $BOXFLEET_REPEAT $1" | md5sum) in
    [0-6]*) echo right ;;
    *) echo wrong ;;
    esac
}

for try in $(seq "$1"); do
    grep "^$task [^ ]* $(draw "$try") " "$BOXFLEET_KIT/edits.txt" >/tmp/edit
    read -r _ file _ edit </tmp/edit
    [ -e /tmp/original ] || cp "$file" /tmp/original
    echo "try $try: editing $file with $edit"
    sed "$edit" /tmp/original >"$file"
    [ "$try" = "$1" ] && break
    sh check.sh && echo "check.sh passes" && break
    echo "check.sh fails"
done
