//! Gives librdkafka what [`super::packed::expand`] makes of a compressed batch. `build.rs` has the linker
//! call each `__wrap_` function in place of the library's own, which stays at hand as `__real_`.
//!
//! The signatures are private to the library: see `rdgz.h`, `rdkafka_lz4.h` and `rdkafka_zstd.h` when it is upgraded.

#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};

use rdkafka_sys::rd_kafka_resp_err_t as Code;

use super::native::NO_ERROR;
use super::packed::{Codec, expand};

type Broker = *mut c_void;

unsafe extern "C" {
    fn __real_rd_gz_decompress(input: *const u8, length: c_int, output_length: *mut u64) -> *mut u8;
    fn __real_rd_kafka_lz4_decompress(
        broker: Broker,
        has_proper_checksum: c_int,
        offset: i64,
        input: *mut u8,
        length: usize,
        output: *mut *mut u8,
        output_length: *mut usize,
    ) -> Code;
    fn __real_rd_kafka_zstd_decompress(
        broker: Broker,
        input: *mut u8,
        length: usize,
        output: *mut *mut u8,
        output_length: *mut usize,
    ) -> Code;
}

/// Stores a buffer that the library will `free`. Returns `None` for what is left to the library: a damaged
/// batch, or one in the format before Kafka 0.11.
///
/// # Safety
/// `input` has `length` bytes, and both outputs can be written.
unsafe fn replace(
    codec: Codec,
    input: *const u8,
    length: usize,
    output: *mut *mut u8,
    output_length: *mut usize,
) -> Option<Code> {
    // SAFETY: as the caller promises. The new buffer is not null, and has room for all that is copied.
    unsafe {
        let records = expand(codec, std::slice::from_raw_parts(input, length)).ok()?;
        let buffer = std::ptr::NonNull::new(libc::malloc(records.len().max(1)))?.cast::<u8>().as_ptr();
        buffer.copy_from_nonoverlapping(records.as_ptr(), records.len());
        (*output, *output_length) = (buffer, records.len());
    }
    Some(NO_ERROR)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __wrap_rd_gz_decompress(
    input: *const u8,
    length: c_int,
    output_length: *mut u64,
) -> *mut u8 {
    let (mut output, mut written) = (std::ptr::null_mut(), 0);
    // SAFETY: the library passes a batch with its length, and a place for the result's.
    unsafe {
        match replace(Codec::Gzip, input, length as usize, &mut output, &mut written) {
            Some(_) => *output_length = written as u64,
            None => output = __real_rd_gz_decompress(input, length, output_length),
        }
    }
    output
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __wrap_rd_kafka_lz4_decompress(
    broker: Broker,
    has_proper_checksum: c_int,
    offset: i64,
    input: *mut u8,
    length: usize,
    output: *mut *mut u8,
    output_length: *mut usize,
) -> Code {
    // SAFETY: the library passes a batch with its length, and places for the result.
    unsafe {
        replace(Codec::Lz4, input, length, output, output_length).unwrap_or_else(|| {
            __real_rd_kafka_lz4_decompress(
                broker,
                has_proper_checksum,
                offset,
                input,
                length,
                output,
                output_length,
            )
        })
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __wrap_rd_kafka_zstd_decompress(
    broker: Broker,
    input: *mut u8,
    length: usize,
    output: *mut *mut u8,
    output_length: *mut usize,
) -> Code {
    // SAFETY: the library passes a batch with its length, and places for the result.
    unsafe {
        replace(Codec::Zstd, input, length, output, output_length)
            .unwrap_or_else(|| __real_rd_kafka_zstd_decompress(broker, input, length, output, output_length))
    }
}
