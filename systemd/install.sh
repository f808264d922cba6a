#!/usr/bin/env bash
# Installs platevision as a service on Debian 12, or upgrades it. docs/installation.md describes it.
#
# Each version gets a Python environment of its own, and /opt/platevision is a link to the one in use. The link moves
# only after the new version has been tried, and moves back if anything fails after that.
set -euo pipefail
umask 022
export PATH=/usr/sbin:/usr/bin:/sbin:/bin  # Debian's own Python: the service cannot see one in a home folder

CHECKOUT=$(dirname "$(dirname "$(realpath "$0")")")
PROGRAM=/opt/platevision
VERSIONS=/opt/platevision-versions
CONFIG_FOLDER=/etc/platevision
CONFIG=$CONFIG_FOLDER/platevision.yaml
DATA_FOLDER=/var/lib/platevision
BACKUP_FOLDER=/var/backups/platevision
UNIT=/etc/systemd/system/platevision.service
UDEV_RULE=/etc/udev/rules.d/70-platevision-usb.rules
USAGE="usage: $0 [--wheels FOLDER]    With a folder of wheels, pip needs no network."

wheels=""
new=""            # the version being installed
previous=""       # the version that was in use, if any
service_state=""  # systemd's word for it, before it was stopped

main() {
    read_arguments "$@"
    ((EUID == 0)) || fail "run this as root"
    mkdir -p "$VERSIONS"
    exec 9<"$VERSIONS"
    flock --nonblock 9 || fail "another installation is running"
    find_previous_version

    install_packages
    add_user
    new=$(mktemp --directory "$VERSIONS/$(date +%Y-%m-%d).XXXX")
    trap undo EXIT
    trap 'exit 1' HUP INT TERM
    build_new_version
    configure
    stop_service
    if [[ $previous ]]; then compare_with_previous_version; fi
    switch_to_new_version
    start_service
    trap - EXIT

    remove_older_versions
    report
}

read_arguments() {
    case "$#:${1-}" in
        0:) ;;
        1:-h | 1:--help) echo "$USAGE" && exit ;;
        2:--wheels)
            wheels=$(realpath -m -- "$2")
            compgen -G "$wheels/platevision-*.whl" >/dev/null || fail "$2: holds no platevision wheel"
            ;;
        *) fail "$USAGE" ;;
    esac
}

find_previous_version() {
    [[ -e $PROGRAM ]] || return 0
    [[ -f $PROGRAM/pyvenv.cfg && ! -e $PROGRAM/pyproject.toml && $CHECKOUT != "$PROGRAM"/* ]] ||
        fail "$PROGRAM: holds something other than an installed platevision; move that elsewhere"
    ! mountpoint --quiet "$PROGRAM" || fail "$PROGRAM: must become a link; mount this disk on $VERSIONS instead"
    previous=$(realpath "$PROGRAM")
}

install_packages() {
    step "Debian's packages"
    install_missing ca-certificates python3-venv systemd udev
    # genicam links to the shared libpython, which Debian's python3 does not bring.
    install_missing "libpython$(python3 -c 'import sysconfig; print(sysconfig.get_python_version())')"
}

# apt is left alone if nothing is missing, so that a computer with no network can be upgraded.
install_missing() {
    local package missing=()
    for package; do
        [[ $(dpkg-query --show --showformat '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    apt-get update -qq || echo "apt's lists could not be refreshed; trying those that it has."
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}" ||
        fail "apt could not install ${missing[*]}; install that, and run this again"
}

add_user() {
    getent group platevision >/dev/null || groupadd --system platevision
    getent passwd platevision >/dev/null ||
        useradd --system --gid platevision --home-dir "$DATA_FOLDER" --shell /usr/sbin/nologin platevision
    install -d -o platevision -g platevision -m 750 "$DATA_FOLDER" "$BACKUP_FOLDER"
}

build_new_version() {
    step "The program, in $new"
    chmod 755 "$new"
    python3 -m venv "$new"
    if [[ $wheels ]]; then
        "$new/bin/pip" install --quiet --no-index --find-links "$wheels" platevision
    else
        # From a copy: setuptools would leave root's files in the checkout, and pack those of earlier builds.
        mkdir "$new/source"
        cp -R "$CHECKOUT"/{pyproject.toml,README.md,LICENSE,platevision,edge,calibration,models} "$new/source"
        "$new/bin/pip" install --quiet --constraint "$CHECKOUT/constraints.txt" "$new/source"
        rm -r "$new/source"
    fi
    as_service_user "$new/bin/python" -c 'import harvesters.core, platevision.edge.service.service' ||
        fail "the new version cannot load its libraries"
    as_service_user "$new/bin/platevision" --version
}

configure() {
    step "The configuration, in $CONFIG_FOLDER"
    [[ -e $CONFIG ]] || "$new/bin/platevision" init "$CONFIG_FOLDER" --data-folder "$DATA_FOLDER"
    [[ -e $CONFIG_FOLDER/environment ]] || install -m 644 "$CHECKOUT/systemd/environment" "$CONFIG_FOLDER"
    chgrp -R platevision "$CONFIG_FOLDER/"
    chmod -R g+rX "$CONFIG_FOLDER/"
    chmod g+s "$CONFIG_FOLDER/"  # files that are added later get the service's group too
}

stop_service() {
    systemd_is_running || return 0
    local state
    state=$(systemctl show --property ActiveState --value platevision)
    [[ $state == active || $state == activating ]] || return 0
    # The files may have been edited since it started. Then no version might start again.
    [[ $state == activating ]] || as_service_user "$new/bin/platevision" check --files-only "$CONFIG" ||
        fail "the service is left running; mend the fault above, or stop the service, and run this again"
    step "Stopping the service"
    service_state=$state
    systemctl stop platevision
}

start_service() {
    case $service_state in
        active)
            step "Starting the service"
            systemctl start platevision  # returns once the service says that it is ready
            ;;
        activating) systemctl start --no-block platevision ;;  # it was not getting ready before, either
    esac
}

# A camera that is unplugged today must not stand in the way of an upgrade. One that only the new version fails on must.
compare_with_previous_version() {
    step "Checking the configuration, history and cameras with the new version"
    local findings lost passes=true
    findings=$(as_service_user "$new/bin/platevision" check "$CONFIG") || passes=false
    echo "$findings"
    if $passes; then return; fi
    lost=$(comm -23 <(check_with_previous_version 2>/dev/null | passed) <(passed <<<"$findings"))
    [[ -z $lost ]] || fail "the installed version passes checks that the new one does not: ${lost//$'\n'/, }"
    echo "The installed version does no better, so the upgrade goes on."
}

# Both versions are given the same variables. The check of 0.1.0 would not read them, and would miss cameras that work.
check_with_previous_version() {
    as_service_user "$new/bin/python" - "$previous/bin/platevision" check "$CONFIG" <<'END'
import os, sys
from platevision.edge.service.environment import ENVIRONMENT_FILE, service_environment
os.execve(sys.argv[1], sys.argv[1:], service_environment(ENVIRONMENT_FILE, os.environ))
END
}

# The subjects of the lines of `platevision check` that begin with ok.
passed() {
    awk '$1 == "ok" { print $2 ($2 == "sister" || $3 ~ /^(link|camera)$/ ? " " $3 : "") }' | sort
}

switch_to_new_version() {
    step "The unit, the udev rule and the link $PROGRAM"
    local is_first_time=true
    if [[ $previous && -e $UNIT ]]; then is_first_time=false; fi
    mkdir "$new/shipped" "$new/replaced"
    install_unless_edited "$UNIT"
    install_unless_edited "$UDEV_RULE"
    sync --file-system "$new"  # a power cut must not leave the link pointing at half a program
    if [[ $previous == "$PROGRAM" ]]; then  # made by hand, in the link's place
        previous=$VERSIONS/by-hand-${new##*/}
        mv --no-target-directory "$PROGRAM" "$previous"
    fi
    point "$PROGRAM" "$new"
    point /usr/local/bin/platevision "$PROGRAM/bin/platevision"
    if $is_first_time; then systemctl enable platevision; fi
    if systemd_is_running; then
        systemctl daemon-reload
        # Cameras that are plugged in already get their group now. A container has no udev to ask.
        { udevadm control --reload && udevadm trigger --subsystem-match=usb; } || echo "Plug USB cameras in again."
    fi
}

install_unless_edited() {
    local name=${1##*/}
    cp "$CHECKOUT/systemd/$name" "$new/shipped"
    if [[ ! -e $1 ]] || cmp --silent "$1" "$previous/shipped/$name"; then
        [[ ! -e $1 ]] || cp "$1" "$new/replaced"
        install -D -m 644 "$new/shipped/$name" "$1.new"
        mv "$1.new" "$1"
    elif ! cmp --silent "$1" "$new/shipped/$name"; then
        echo "$1 was not written by this script, and is kept. Compare it with $PROGRAM/shipped/$name."
    fi
}

undo() {
    set +e
    trap '' HUP INT TERM PIPE  # this must finish even if the terminal has gone
    if [[ -d $new/replaced ]]; then
        for file in "$UNIT" "$UDEV_RULE"; do
            [[ ! -e $new/replaced/${file##*/} ]] || cp "$new/replaced/${file##*/}" "$file"
        done
        if systemd_is_running; then
            systemctl daemon-reload
            systemctl stop platevision
        fi
        restore_history
        if [[ -d $previous && $previous != "$PROGRAM" ]]; then point "$PROGRAM" "$previous"; fi
    fi
    rm -rf "$new"
    start_service
    echo "The installation failed.${previous:+ The version that was installed before stays in use.}" >&2
    exit 1
}

# The previous version cannot open a history that the new one has upgraded. The upgraded one is put aside, not deleted.
restore_history() {
    local backup aside=$DATA_FOLDER/failed-upgrade-${new##*/}
    for backup in "$DATA_FOLDER"/history.version*.sqlite; do
        [[ $backup -nt $new/pyvenv.cfg ]] || continue
        if mkdir "$aside" && mv "$DATA_FOLDER"/history.sqlite* "$aside" && mv "$backup" "$DATA_FOLDER/history.sqlite"
        then
            echo "The history is as it was before the upgrade. The upgraded one is in $aside." >&2
        else
            echo "The history could not be put back from $backup; docs/installation.md says how to do it." >&2
        fi
    done
}

# The previous version stays, to go back to. So does one made by hand, which may hold files of the user's.
remove_older_versions() {
    local version
    for version in "$VERSIONS"/????-??-??.*; do
        [[ $version -ef $new || $version -ef $previous ]] || rm -rf "$version"
    done
}

report() {
    if [[ $previous ]]; then
        step "platevision is upgraded. The previous version is kept in $previous"
    else
        step "platevision is installed"
    fi
    [[ $service_state == active ]] || cat <<END
The service is not running. To start it:
  1. Put your cameras and limits in $CONFIG_FOLDER, and the camera driver's variables in its file environment.
  2. runuser -u platevision -- platevision check $CONFIG
  3. systemctl start platevision
END
}

# Makes $1 a link to $2 in one rename, so that it is never missing.
point() {
    ln --symbolic --force --no-target-directory "$2" "$1.new"
    mv --no-target-directory "$1.new" "$1"
}

as_service_user() { (cd "$DATA_FOLDER" && umask 027 && runuser -u platevision -- env -u PYTHONPATH "$@" 9<&-); }
systemd_is_running() { [[ -d /run/systemd/system ]]; }
step() { echo "== $*"; }

fail() {
    echo "error: $*" >&2
    exit 1
}

main "$@"
