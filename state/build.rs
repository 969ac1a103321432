//! Compiles the shim against the headers of the RocksDB version that `librocksdb-sys` binds.

fn main() {
    let sys = std::env::var("DEP_ROCKSDB_CARGO_MANIFEST_DIR").expect("librocksdb-sys exports its folder");
    println!("cargo::rerun-if-changed=src/encrypted_env.cc");
    cc::Build::new()
        .cpp(true)
        .std("c++20")
        // RocksDB is built with NDEBUG, and some of its classes have other members without it.
        .define("NDEBUG", None)
        .flag("-isystem")
        .flag(format!("{sys}/rocksdb/include"))
        .warnings_into_errors(true)
        .file("src/encrypted_env.cc")
        .compile("culvert_encrypted_env");
}
