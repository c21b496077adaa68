#!/bin/bash
# Turns the SGLang that pip installed into an editable install of a git checkout with commits and an edit.
# Usage: checkout.sh VENV CHECKOUT VERSION PATCHES
set -euo pipefail
site=$(echo "$1"/lib/python*/site-packages) checkout=$2 version=$3 patches=$4

mkdir -p "$checkout/python"
mv "$site/sglang" "$checkout/python/"
cd "$checkout"
printf '%s\n' __pycache__/ '*.so' python/sglang/_version.py >.gitignore
git init --quiet --initial-branch main
git config user.name root
git config user.email root@box1.example
git config core.compression 0
git add --all
git commit --quiet --message "SGLang $version"
git tag "v$version"
for patch in "$patches"/*-commit.patch; do
  git apply "$patch"
  git commit --quiet --all --message "$(sed -n 's/^Subject: //p' "$patch")"
done
git apply "$patches/edit.patch"

# As setuptools-scm names a build that is some commits past a release.
dev="${version%?}$((${version: -1} + 1)).dev$(git rev-list --count "v$version..")+g$(git rev-parse --short HEAD)"
printf '__version__ = version = "%s"\n__version_tuple__ = version_tuple = ()\n' "$dev" >python/sglang/_version.py
info=$site/sglang-$dev.dist-info
mv "$site"/sglang-*.dist-info "$info"
sed -i "s/^Version: .*/Version: $dev/" "$info/METADATA"
echo "$checkout/python" >"$site/__editable__.sglang.pth"
echo "__editable__.sglang.pth,," >"$info/RECORD"
echo "{\"dir_info\": {\"editable\": true}, \"url\": \"file://$checkout/python\"}" >"$info/direct_url.json"
