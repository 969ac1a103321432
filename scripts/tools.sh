# shellcheck shell=bash
# Installs tools on first use, and puts them on PATH. Sourced from the root of the checkout.

cache=${CULVERT_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/culvert}
mkdir -p "$cache"

die() {
  echo "dev: $*" >&2
  exit 1
}

as_root() {
  if [[ $EUID == 0 ]]; then "$@"; else sudo "$@"; fi
}

apt_install() {
  local package missing=()
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  echo "dev: installing ${missing[*]}" >&2
  as_root apt-get update -qq &&
    as_root env DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=300 install -y -qq \
      --no-install-recommends "${missing[@]}" >/dev/null
}

# conda_install NAME SPEC...: makes $cache/NAME hold these packages from conda-forge.
conda_install() {
  local prefix=$cache/$1
  shift
  [[ $(cat "$prefix/.specs" 2>/dev/null) != "$*" ]] || return 0
  echo "dev: installing $*" >&2
  rm -rf "$prefix"
  if command -v micromamba >/dev/null; then
    micromamba create -y -q -p "$prefix" --override-channels -c conda-forge "$@" >&2 || return
  else
    if ! "$cache/rattler/bin/python" -c 'import rattler' 2>/dev/null; then
      apt_install python3-venv && python3 -m venv "$cache/rattler" &&
        "$cache/rattler/bin/pip" install -q --disable-pip-version-check py-rattler==0.30.0 || return
    fi
    "$cache/rattler/bin/python" scripts/conda_install.py "$prefix" "$@" || return
  fi
  echo "$*" >"$prefix/.specs"
}

need_rust() {
  local needed found
  needed=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
  found=$(rustc --version 2>/dev/null | cut -d' ' -f2) || true
  printf '%s\n' "$needed" "$found" | sort -VC && return
  conda_install rust "rust $needed.*" || die "could not install Rust; install $needed or newer with rustup"
  PATH=$cache/rust/bin:$PATH
  # That build of Rust names conda's own linker by default.
  export "CARGO_TARGET_$(uname -m | tr '[:lower:]' '[:upper:]')_UNKNOWN_LINUX_GNU_LINKER=cc"
}

need_compilers() {
  apt_install build-essential pkg-config ca-certificates python3 libssl-dev zlib1g-dev libclang-dev
  need_rust
}

need_build_tools() {
  [[ -z ${build_tools_ready:-} ]] || return 0
  build_tools_ready=1
  need_compilers
  export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$cache/target}
  # Cargo goes by file times, which say nothing about another checkout's files.
  mkdir -p "$CARGO_TARGET_DIR"
  if [[ $(cat "$CARGO_TARGET_DIR/.checkout" 2>/dev/null) != "$PWD" ]]; then
    rm -rf "$CARGO_TARGET_DIR"/*/.fingerprint/culvert-*
    echo "$PWD" >"$CARGO_TARGET_DIR/.checkout"
  fi
  # The version must be the one that the librocksdb-sys crate binds.
  if conda_install rocksdb-11.8.1 'rocksdb ==11.8.1 *default'; then
    export ROCKSDB_LIB_DIR=$cache/rocksdb-11.8.1/lib
    export RUSTFLAGS="-C link-arg=-Wl,-rpath,$ROCKSDB_LIB_DIR${RUSTFLAGS:+ $RUSTFLAGS}"
    export RUSTDOCFLAGS=$RUSTFLAGS
  else
    echo "dev: no prebuilt RocksDB; compiling the bundled one, which takes about 30 CPU-minutes" >&2
  fi
}

# Links only the named programs, so that the packages' other ones hide none of the machine's.
expose() {
  local package=$1 program
  shift
  mkdir -p "$cache/bin"
  for program; do ln -sfn "$cache/$package/bin/$program" "$cache/bin/$program"; done
  [[ $PATH == "$cache/bin":* ]] || PATH=$cache/bin:$PATH
}

need_helm() {
  conda_install helm 'kubernetes-helm 4.2.*'
  expose helm helm
}

# Unpacked and not installed, which would start a server. Later releases have promtool in a package of its own.
need_prometheus() {
  local package folder=$cache/prometheus
  if [[ ! -x $folder/usr/bin/promtool ]]; then
    rm -rf "$folder" && mkdir "$folder"
    apt-cache show prometheus >/dev/null 2>&1 || as_root apt-get update -qq
    for package in $(apt-cache pkgnames prom | grep -xE 'prometheus|promtool'); do
      (cd "$folder" && apt-get download -qq "$package" 2>/dev/null && dpkg-deb -x "$package"_*.deb .)
    done
  fi
  expose prometheus/usr prometheus promtool
}

need_linters() {
  apt_install lua-check
  conda_install linters 'shellcheck 0.11.*' 'ruff 0.16.*' 'mypy 2.3.*' 'actionlint 1.7.*' 'cargo-deny 0.19.*' 'nodejs 22.*'
  expose linters shellcheck ruff mypy actionlint cargo-deny
  need_helm
  need_prometheus
}

lint_page() {
  local PATH=$cache/linters/bin:$cache/page/node_modules/.bin:$PATH
  mkdir -p "$cache/page"
  if ! cmp -s monitor/lint/package.json "$cache/page/installed.json"; then
    cp monitor/lint/package.json "$cache/page"
    npm install --prefix "$cache/page" --silent --ignore-scripts
    cp monitor/lint/package.json "$cache/page/installed.json"
  fi
  cp monitor/lint/eslint.config.js "$cache/page"
  eslint --config "$cache/page/eslint.config.js" --max-warnings 0 monitor/page
  tsc --noEmit --allowJs --checkJs --strict --target es2023 --module preserve monitor/page/main.js
}

need_browser() {
  command -v chromedriver >/dev/null || apt_install chromium chromium-driver
  apt_install fonts-dejavu-core
  need_prometheus
}

need_kind() {
  conda_install kind 'kubernetes-kind 0.31.*' 'kubernetes-client 1.34.*' 'kubernetes-helm 4.2.*'
  expose kind kind kubectl helm
}

# maven_install FOLDER TARGET: makes TARGET hold the libraries that FOLDER/pom.xml names.
maven_install() {
  apt_install maven
  javac -version 2>&1 | grep -qE '^javac (1[7-9]|[2-9][0-9])' || apt_install openjdk-17-jdk-headless
  ! cmp -s "$1/pom.xml" "$2/pom.xml" || return 0
  echo "dev: installing what $1/pom.xml names" >&2
  rm -rf "$2"
  mvn -q -B -f "$1/pom.xml" dependency:copy-dependencies -DoutputDirectory="$2" >&2
  cp "$1/pom.xml" "$2"
}

# The benchmark's Flink and Kafka Streams jobs.
need_peers() {
  local peer
  export CULVERT_PEERS=$cache/peers
  for peer in flink streams; do
    maven_install "bench/peers/$peer" "$CULVERT_PEERS/$peer"
    rm -rf "${CULVERT_PEERS:?}/$peer-jobs"
    javac -Xlint:all,-path -Werror -proc:none -cp "$CULVERT_PEERS/$peer/*" -d "$CULVERT_PEERS/$peer-jobs" \
      bench/peers/common/*.java "bench/peers/$peer"/*.java
  done
}

need_perf() {
  conda_install perf 'linux-perf 6.*'
  export CULVERT_PERF=$cache/perf/bin/perf
}

# Google's checks only warn, so any finding is made a failure here.
need_flink_sql() {
  maven_install e2e/flink "$cache/flink-sql"
  export CULVERT_FLINK_CLASSPATH="$cache/flink-sql/*:$cache/flink-sql"
  javac -Xlint:all,-path -Werror -proc:none -cp "$CULVERT_FLINK_CLASSPATH" -d "$cache/flink-sql" e2e/flink/*.java
}

checkstyle() {
  maven_install bench/peers/lint "$cache/checkstyle"
  java -Dorg.checkstyle.google.severity=error -cp "$cache/checkstyle/*" com.puppycrawl.tools.checkstyle.Main \
    -c /google_checks.xml "$@"
}

need_services() {
  apt_install curl openssl python3 python3-jsonschema lua5.1
  maven_install e2e/kafka "$cache/kafka"
  export CULVERT_KAFKA_CLASSPATH=$cache/kafka/\*
  conda_install services 'minio-server 2025.*' 'python 3.12.*' pip 'nodejs 22.*'
  [[ -x $cache/services/bin/moto_server ]] ||
    "$cache/services/bin/pip" install -q --root-user-action ignore 'moto[server]==5.2.7'
  [[ -x $cache/services/bin/azurite-blob ]] ||
    PATH=$cache/services/bin:$PATH npm install --global --prefix "$cache/services" --silent --ignore-scripts azurite@3.35.0
  export CULVERT_AZURITE=$cache/services/bin
  conda_install vault 'vault 2.0.*'
  expose vault vault
  expose services minio moto_server
}

# A schema registry, the formats' own libraries, Confluent's serializers, and two databases.
need_formats() {
  local name=apicurio-registry-app-2.3.1.Final
  local libraries='avro==1.12.2 protobuf==7.37.1 grpcio-tools==1.86.1 confluent-kafka[avro,json,protobuf]==2.16.2'
  apt_install maven postgresql mariadb-server-core mariadb-client-core
  CULVERT_POSTGRES=$(printf '%s\n' /usr/lib/postgresql/*/bin | sort -V | tail -n 1)
  export CULVERT_POSTGRES CULVERT_REGISTRY_JAR=$cache/registry/$name-runner.jar CULVERT_FORMATS_PYTHON=$cache/formats/bin/python
  if [[ ! -e $cache/registry/.$name ]]; then
    echo "dev: installing $name" >&2
    rm -rf "$cache/registry"
    mkdir -p "$cache/registry"
    (cd "$cache/registry" &&
      mvn -q -B dependency:copy -Dartifact=io.apicurio:apicurio-registry-app:2.3.1.Final:tar.gz:all -DoutputDirectory=. >&2 &&
      tar -xzf "$name-all.tar.gz" && rm "$name-all.tar.gz" && touch ".$name")
  fi
  if [[ $(cat "$cache/formats/.specs" 2>/dev/null) != "$libraries" ]]; then
    "$cache/services/bin/python" -m venv --clear "$cache/formats"
    xargs "$cache/formats/bin/pip" install -q --disable-pip-version-check <<<"$libraries"
    echo "$libraries" >"$cache/formats/.specs"
  fi
}
