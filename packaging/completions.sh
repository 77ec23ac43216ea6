#!/bin/sh
# Writes the shell completions that the archives and the .deb carry.
set -eu
cd "$(dirname "$0")"
mkdir -p completions
for shell in bash zsh fish; do
	go run ../cmd/preheat completion $shell >completions/preheat.$shell
done
go run ../cmd/preheat completion powershell >completions/preheat.ps1
