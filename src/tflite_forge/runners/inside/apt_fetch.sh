#!/bin/sh
# apt_fetch.sh POOL_PATH FILE SHA256: download POOL_PATH from this machine's Debian mirror to FILE, using apt's
# configuration. The script requires neither root nor package lists.
set -u
error_message="apt has no Debian mirror among its sources"
for mirror in $(apt-get indextargets --no-release-info --format '$(REPO_URI)' | grep -E 'debian(\.list)?/$' | sort -u); do
    apt_output=$(/usr/lib/apt/apt-helper -qq -oAcquire::Retries=2 -oAPT::Sandbox::User=root \
        download-file "$mirror$1" "$2" "SHA256:$3" 2>&1) && exit 0
    error_message=$(printf '%s\n' "$apt_output" | sed -n 's/^E: Failed to fetch [^ ]* *//p' | head -n 1)
done
echo "${error_message:-the download failed}" >&2
exit 1
