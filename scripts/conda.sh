# Sourced by the other scripts.

# Installs packages from conda-forge into the folder that is named first. The caller checks what came of it.
conda_install() {
  local prefix=$1 action=create
  shift
  [ -d "$prefix/conda-meta" ] && action=install
  for installer in micromamba mamba conda; do
    command -v "$installer" >/dev/null || continue
    echo "Installing $* into $prefix" >&2
    "$installer" "$action" --yes --quiet --prefix "$prefix" --override-channels -c conda-forge "$@" && break
  done
  return 0
}
