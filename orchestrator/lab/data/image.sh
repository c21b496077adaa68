#!/bin/bash
# Lays SGLang out as its official image does: an editable install of a git clone in /sgl-workspace/sglang.
# The image is made of that and a skeleton. A container mounts /usr and the runtime, which would not fit in it.
# Usage: image.sh VENV VERSION [IMAGE]
set -euo pipefail
venv=$1 version=$2
site=$(echo "$venv"/lib/python*/site-packages) top=$(mktemp -d)
clone=$top/sgl-workspace/sglang
trap 'rm -rf "$top"' EXIT

mkdir -p "$clone/python" "$top"/{usr,etc,root,tmp}
mv "$site/sglang" "$clone/python/"
echo /sgl-workspace/sglang/python >"$site/__editable__.sglang.pth"
echo "__editable__.sglang.pth,," >"$(echo "$site"/sglang-*.dist-info)/RECORD"
(($# == 3)) || exit 0

cd "$clone"
[ -e python/sglang/_version.py ] || echo "__version__ = \"$version\"" >python/sglang/_version.py
printf '%s\n' __pycache__/ '*.so' python/sglang/_version.py >.gitignore
git init --quiet --initial-branch main
git -c core.compression=0 add --all
git -c user.name=root -c user.email=root@image.example commit --quiet --message "SGLang $version"
git tag "v$version"
cd "$top"
chmod 755 .
chmod 1777 tmp
ln -s usr/bin usr/sbin usr/lib usr/lib64 .
cp -a /etc/{alternatives,ld.so.cache,passwd,group,nsswitch.conf,os-release} etc/
tar c . | docker import --change "ENV PATH=$venv/bin:/usr/sbin:/usr/bin" --change "WORKDIR /sgl-workspace/sglang" \
  --change "ENV SGLANG_BUILD_COMMIT=$(git -C "$clone" rev-parse HEAD)" --change 'CMD ["/bin/bash"]' - "$3"
