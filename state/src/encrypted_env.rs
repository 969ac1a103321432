//! The Rust half of `encrypted_env.cc`.

#![allow(unsafe_code)]

use std::ffi::{CString, c_char, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::slice;

use culvert_keys::{FILE_HEADER_BYTES, FileCipher, KeyRing};

unsafe extern "C" {
    fn culvert_encrypted_env(key: *mut c_void) -> *mut librocksdb_sys::rocksdb_env_t;
    fn culvert_table_is_whole(key: *mut c_void, path: *const c_char) -> bool;
}

pub(crate) fn encrypted_env(key: KeyRing) -> rocksdb::Env {
    // SAFETY: the shim owns the box from here and frees it once, through `culvert_key_free`. It
    // returns a `rocksdb_env_t` made with `new`, which is what `Env` destroys.
    unsafe { rocksdb::Env::from_raw(culvert_encrypted_env(Box::into_raw(Box::new(key)).cast())) }
}

pub(crate) fn table_is_whole(key: KeyRing, path: &Path) -> bool {
    let Ok(path) = CString::new(path.as_os_str().as_bytes()) else { return false };
    // SAFETY: the shim owns the box as above, and reads the path only during the call.
    unsafe { culvert_table_is_whole(Box::into_raw(Box::new(key)).cast(), path.as_ptr()) }
}

#[unsafe(no_mangle)]
extern "C" fn culvert_key_free(_key: Box<KeyRing>) {}

#[unsafe(no_mangle)]
extern "C" fn culvert_cipher_free(_cipher: Box<FileCipher>) {}

#[unsafe(no_mangle)]
unsafe extern "C" fn culvert_prefix_fill(key: &KeyRing, prefix: *mut u8, length: usize) {
    // SAFETY: the shim passes a buffer of `length` bytes that it has just zeroed.
    let prefix = unsafe { slice::from_raw_parts_mut(prefix, length) };
    prefix[..FILE_HEADER_BYTES].copy_from_slice(&FileCipher::new_header(&key.active().1));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn culvert_cipher_new(
    key: &KeyRing,
    prefix: *const u8,
    length: usize,
) -> Option<Box<FileCipher>> {
    if length < FILE_HEADER_BYTES {
        return None;
    }
    // SAFETY: the shim passes the `length` bytes that RocksDB read from the start of the file.
    let header = unsafe { &*prefix.cast::<[u8; FILE_HEADER_BYTES]>() };
    FileCipher::new(&key.key_of(header)?.1, header).ok().map(Box::new)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn culvert_cipher_apply(cipher: &FileCipher, offset: u64, data: *mut u8, length: usize) {
    // SAFETY: RocksDB lends a filled buffer of `length` bytes, and the shim skips empty ones.
    cipher.apply(offset, unsafe { slice::from_raw_parts_mut(data, length) });
}
