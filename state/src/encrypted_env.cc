// Gives RocksDB an Env that encrypts every file. The C API has no way to ask for one.
// All cryptography is on the Rust side, in encrypted_env.rs.

#include <cstring>
#include <memory>

#include "rocksdb/convenience.h"
#include "rocksdb/env_encryption.h"

// A copy of the private struct in RocksDB's db/c.cc, which is why the version is pinned.
struct rocksdb_env_t {
  rocksdb::Env* rep;
  bool is_default;
};

extern "C" {
void culvert_key_free(void* key);
void culvert_prefix_fill(const void* key, char* prefix, size_t length);
void* culvert_cipher_new(const void* key, const char* prefix, size_t length);
void culvert_cipher_apply(const void* cipher, uint64_t offset, char* data, size_t length);
void culvert_cipher_free(void* cipher);
}

namespace {

using rocksdb::Status;
using Owned = std::unique_ptr<void, void (*)(void*)>;

// One page, so that the content stays aligned.
constexpr size_t kPrefixLength = 4096;

class Stream final : public rocksdb::BlockAccessCipherStream {
 public:
  explicit Stream(void* cipher) : cipher_(cipher, culvert_cipher_free) {}

  size_t BlockSize() override { return 16; }

  Status Encrypt(uint64_t offset, char* data, size_t length) override {
    if (length > 0) culvert_cipher_apply(cipher_.get(), offset, data, length);
    return Status::OK();
  }

  Status Decrypt(uint64_t offset, char* data, size_t length) override {
    return Encrypt(offset, data, length);
  }

 protected:
  // Only the base class's Encrypt and Decrypt call these.
  void AllocateScratch(std::string&) override {}
  Status EncryptBlock(uint64_t, char*, char*) override { return Status::NotSupported(); }
  Status DecryptBlock(uint64_t, char*, char*) override { return Status::NotSupported(); }

 private:
  Owned cipher_;
};

class Provider final : public rocksdb::EncryptionProvider {
 public:
  explicit Provider(void* key) : key_(key, culvert_key_free) {}

  const char* Name() const override { return "Culvert"; }
  size_t GetPrefixLength() const override { return kPrefixLength; }

  Status CreateNewPrefix(const std::string&, char* prefix, size_t length) const override {
    std::memset(prefix, 0, length);
    culvert_prefix_fill(key_.get(), prefix, length);
    return Status::OK();
  }

  Status AddCipher(const std::string&, const char*, size_t, bool) override {
    return Status::NotSupported();
  }

  Status CreateCipherStream(const std::string& file, const rocksdb::EnvOptions&,
                            rocksdb::Slice& prefix,
                            std::unique_ptr<rocksdb::BlockAccessCipherStream>* result) override {
    void* cipher = culvert_cipher_new(key_.get(), prefix.data(), prefix.size());
    if (cipher == nullptr) return Status::Corruption(file, "not encrypted under this key");
    *result = std::make_unique<Stream>(cipher);
    return Status::OK();
  }

 private:
  Owned key_;
};

}  // namespace

// Takes ownership of `key`.
extern "C" rocksdb_env_t* culvert_encrypted_env(void* key) {
  auto provider = std::make_shared<Provider>(key);
  return new rocksdb_env_t{rocksdb::NewEncryptedEnv(rocksdb::Env::Default(), provider), false};
}

// Reads every block of a table file against its checksum. Takes ownership of `key`.
extern "C" bool culvert_table_is_whole(void* key, const char* path) {
  std::unique_ptr<rocksdb::Env> env(
      rocksdb::NewEncryptedEnv(rocksdb::Env::Default(), std::make_shared<Provider>(key)));
  rocksdb::Options options;
  options.env = env.get();
  return rocksdb::VerifySstFileChecksum(options, rocksdb::EnvOptions(), path).ok();
}
