#!/bin/sh
# Fills a folder with other people's projects, and with what a test needs to serve
# their dependencies itself: hack/projects.sh FOLDER
set -eu
into=$(realpath -m "$1")
peer=$(realpath "$(dirname "$0")/../integration/peers/projects")
rm -rf "$into" "$into.new" && mkdir -p "$into.new"
"$(dirname "$0")/debian-source.sh" "$into.new" lz4 jargs
cd "$into.new"

cp -rL /usr/share/cargo/registry/semver-[0-9]* semver
cp -rL /usr/share/cargo/registry/strsim-[0-9]* strsim
for package in simplejson toolz; do
	mkdir $package && cp -r /usr/lib/python3/dist-packages/$package $package/
done

export GOMODCACHE="$PWD/go" GOFLAGS=-modcacherw
for module in github.com/spf13/cobra@v1.9.1 github.com/fsnotify/fsnotify@v1.9.0; do
	go mod download $module
	name=$(basename ${module%@*})
	cp -r go/$module "$name" && (cd "$name" && go mod download)
done

npm="npm --cache $PWD/npm --omit-lockfile-registry-resolved=false --no-audit --no-fund --loglevel=error"
# lock FOLDER leaves a lock file there, and the tarballs in the cache.
lock() { (cd "$1" && $npm install --ignore-scripts >/dev/null && rm -rf node_modules); }
for package in minimist@1.2.8 create-vite@8.0.2 pnpm@10.18.0; do
	mkdir ${package%@*} && tar -xf "$($npm pack $package)" -C ${package%@*} --strip-components=1 --no-same-owner
done
# Its other tools only lint and publish.
(cd minimist && $npm pkg delete devDependencies scripts.prepublish && $npm pkg set devDependencies.tape=5.9.0)
lock minimist
mv create-vite/template-react vite && cp "$peer/hot-reload.mjs" vite
(cd vite && $npm pkg set devDependencies.playwright-core=1.56.0)
lock vite
rm -r create-vite ./*.tgz

chmod -R a+rX .
mv "$into.new" "$into"
