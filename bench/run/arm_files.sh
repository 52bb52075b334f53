# shellcheck shell=sh disable=SC2317 # its functions are called by name
# Puts an arm's files into the working directory, or takes them out again and brings back what
# they replaced. $0 holds files/ and saved/, $1 is add or remove, and each other argument is new:PATH
# or replace:PATH. Git is told to overlook the files, so that an agent's own commits lack them too.
# If it commits one all the same, as with `git add -f`, its commits are rewritten without the file.
files=$0/files saved=$0/saved action=$1
mark="# boxfleet: a file of the arm"
export GIT_LITERAL_PATHSPECS=1
shift

exists() { [ -e "$1" ] || [ -L "$1" ]; }

# Notes each folder that it makes, innermost first.
make_folder() {
    [ -d "$1" ] && return
    make_folder "$(dirname "$1")" && mkdir "$1" || return
    made="$1
$made"
}

# Runs the function in the repository that holds the file, which may lie below the working directory.
in_repository() (
    folder=${path%/*}
    until [ -d "$folder" ]; do folder=${folder%/*}; done
    cd "$folder" && list=$(git rev-parse --git-path info/exclude) &&
        "$1" "${path#"$folder"/}" "$list"
) 2>/dev/null

hide() {
    name=$1 exclude=$2
    mkdir -p "$(dirname "$exclude")"
    printf '\n%s\n/%s\n' "$mark" "$(git rev-parse --show-prefix)$name" >>"$exclude"
    git rev-list --no-walk --all | sed 's/^/^/' >>"$saved/tips"
    git update-index --skip-worktree -- "./$name"
}

# The commits that were made here since the files were added. Takes rev-list's options.
new_commits() {
    git rev-list --ignore-missing --stdin HEAD --branches --not --remotes "$@" <"$saved/tips"
}

entry() { git ls-tree "$1" -- "./$name"; }
renamed() { sed "$renames"; }

# Prints the commit's tree with the file as its first parent has it, or the parent that a merge
# took it from.
tree_without_file() (
    source=
    for parent in $(git rev-parse "$1^@"); do
        [ -n "$source" ] && [ "$(entry "$parent")" != "$(entry "$1")" ] || source=$parent
    done
    source=$(echo "${source:-$(git mktree </dev/null)}" | renamed)
    export GIT_INDEX_FILE="$saved/index"
    git read-tree "$1" && git reset -q "$source" -- "./$name" && git write-tree
)

# A task may make its patch from the agent's commits. Authors, dates and messages stay.
uncommit() {
    [ -n "$(new_commits --full-history -- "./$name")" ] || return
    renames=
    for commit in $(new_commits --reverse --topo-order); do
        tree=$(tree_without_file "$commit") &&
            copy=$(git cat-file commit "$commit" | sed "1s/ .*/ $tree/; 1,/^\$/{$renames}" |
                git hash-object -t commit -w --stdin) || return
        renames="${renames}s/$commit/$copy/;"
    done
    git for-each-ref --format='update %(refname) %(objectname)' refs/heads refs/tags | renamed |
        git update-ref --stdin
    git update-ref HEAD "$(git rev-parse HEAD | renamed)"
}

unhide() {
    name=$1 exclude=$2
    : >>"$saved/tips"
    uncommit
    git update-index --no-skip-worktree -- "./$name"
    git reset -q -- "./$name"
    rest=$(sed "/^$mark\$/{N;d;}" "$exclude") && printf '%s\n' "$rest" >"$exclude"
}

add() {
    if exists "$path"; then
        if [ "$kind" != replace ] || [ -d "$path" ]; then
            echo "the task has its own ${path#./}. Choose another path, or replace a file with" \
                "\"${path#./}: {from: FILE, replace: true}\"" >&2
            return 1
        fi
        mkdir -p "$(dirname "$saved/files/$path")" && cp -pP "$path" "$saved/files/$path" &&
            rm -f "$path" || return
    fi
    make_folder "$(dirname "$path")" && cp "$files/$path" "$path" || return
    in_repository hide
    return 0
}

remove() {
    rm -rf "$path"
    if exists "$saved/files/$path"; then
        mkdir -p "$(dirname "$path")" && cp -pP "$saved/files/$path" "$path"
    fi
    in_repository unhide
    return 0
}

made=
for file; do
    kind=${file%%:*} path=./${file#*:}
    "$action" || exit
done
if [ "$action" = add ]; then
    printf %s "$made" >"$saved/folders"
else
    while IFS= read -r folder; do rmdir "$folder" 2>/dev/null; done <"$saved/folders"
fi
exit 0
