//! Has librdkafka call `src/kafka/decompress.rs` in place of its own decompression.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    for function in ["rd_gz_decompress", "rd_kafka_lz4_decompress", "rd_kafka_zstd_decompress"] {
        println!("cargo::rustc-link-arg-bins=-Wl,--wrap={function}");
    }
}
