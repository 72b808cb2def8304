# Sourced by the scripts that need other programs. Each is installed on first use.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
tools=${XDG_CACHE_HOME:-$HOME/.cache}/cosnotify-acceptance

# from_debian PACKAGE...
from_debian() {
    local package missing=() as_root=()
    for package; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    ((EUID == 0)) || as_root=(sudo)
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${missing[@]}"
}

# from_conda_forge NAME PROGRAM PACKAGE...: installs the packages in $tools/NAME, unless PROGRAM is there.
from_conda_forge() {
    local prefix=$tools/$1 program=$2
    shift 2
    [[ -x $prefix/bin/$program ]] || micromamba create -q -y -p "$prefix" -c conda-forge "$@"
}

# made_from NAME FUNCTION FILE...: prints a folder that FUNCTION has filled from the files as they are now.
made_from() (
    set -e
    name=$1 fill=$2
    shift 2
    folder=$tools/$name-$({ declare -f "$fill" && cat "$@"; } | cksum | cut -d' ' -f1)
    if [[ ! -d $folder ]]; then
        mkdir -p "$tools"
        draft=$(mktemp -d "$folder.XXXX")
        trap 'rm -rf "$draft"' EXIT
        cd "$draft"
        "$fill" "$@" >&2
        mv -T "$draft" "$folder" || [[ -d $folder ]]
    fi
    echo "$folder"
)

omg_modules=(TimeBase CosEventComm CosEventChannelAdmin CosNotification CosNotifyComm CosNotifyFilter CosNotifyChannelAdmin)
omg_idl=$tools/omniorb/share/idl/omniORB

python_stubs() {
    local module file
    for module in "${omg_modules[@]}" CosLifeCycle CosTyped{Event,Notify}{Comm,ChannelAdmin}; do
        omniidl -bpython -I"$omg_idl" -I"$omg_idl/COS" "$omg_idl/COS/$module.idl"
    done
    for file; do
        omniidl -bpython -I"$omg_idl" -I"$omg_idl/COS" -I"$root/idl" "$file"
    done
}

# Puts omniORBpy, pytest, and stubs for the OMG's IDL, idl/ and the tests' IDL on the paths.
use_omniorbpy() {
    from_conda_forge omniorb pytest python=3.11 omniorb omniorbpy pytest pytest-timeout pytest-xdist
    export PATH=$tools/omniorb/bin:$PATH PYTHONDONTWRITEBYTECODE=1
    PYTHONPATH=$(made_from python-stubs python_stubs "$root"/idl/*.idl "$root"/tests/interop/*.idl)
    export PYTHONPATH=$PYTHONPATH:$root/tests/interop
}

# Sets COSNOTIFY to a fresh debug build, unless it names a program already.
use_cosnotify() {
    [[ -z ${COSNOTIFY:-} ]] || return 0
    (cd "$root" && cargo build --quiet)
    export COSNOTIFY=${CARGO_TARGET_DIR:-$root/target}/debug/cosnotify
}

# pytest_in FOLDER [ARGUMENT...]
pytest_in() {
    (cd "$1" && python -m pytest -q -p no:cacheprovider --timeout 60 "${@:2}")
}
