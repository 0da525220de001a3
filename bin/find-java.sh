# shellcheck shell=bash
# Sourced by the other scripts. Sets and exports JAVA_HOME to a JDK 25 or later, or exits.

is_jdk_25() {
  [[ -x $1/bin/javac && -r $1/release ]] || return 1
  [[ $(<"$1/release") =~ JAVA_VERSION=\"([0-9]+) ]] && ((BASH_REMATCH[1] >= 25))
}

find_java() {
  local home on_path
  on_path=$(readlink -f "$(command -v java)" 2>/dev/null) || on_path=
  for home in "${JAVA_HOME:-}" "${on_path%/bin/java}" \
    /usr/lib/jvm/* /usr/lib64/jvm/* /usr/java/* /opt/java/* /opt/*jdk* \
    "${HOME:-}"/.sdkman/candidates/java/* "${HOME:-}"/.jdks/* \
    {"${HOME:-}",}/Library/Java/JavaVirtualMachines/*/Contents/Home \
    /opt/homebrew/opt/openjdk*/libexec/openjdk.jdk/Contents/Home; do
    if is_jdk_25 "$home"; then
      export JAVA_HOME=$home
      return
    fi
  done
  cat >&2 <<'TEXT'
muster: found no JDK 25 in JAVA_HOME, on the PATH or in the usual folders.
Install one (your system's openjdk-25-jdk package, or https://adoptium.net),
and set JAVA_HOME to it if it is somewhere unusual.
TEXT
  exit 1
}

find_java
