// The devices of the stand-in for libcuda.so.1. They are as unhelpful as CUDA allows:
//
//  - A device address faults on the host. The bytes are mapped elsewhere.
//  - A stream runs nothing until somebody asks about that very stream.
//  - The memory of an exporter that has died reads as rubbish.
//  - What CUDA leaves undefined, or Muster has promised not to do, aborts the process.
#pragma once

#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <functional>
#include <map>
#include <string>

constexpr int DEVICES = 3;
constexpr int LONE_DEVICE = 2;  // It has no peer access.
constexpr size_t DEVICE_BYTES = size_t(3) << 30;

inline void require(bool condition, const char* otherwise) {
  if (!condition) {
    fprintf(stderr, "stand-in libcuda: %s\n", otherwise);
    abort();
  }
}

struct Context;

struct Stream {
  Context* context;
  std::deque<std::function<void()>> work;
  uint64_t done = 0;
  std::atomic<bool> held = false;

  uint64_t end() const { return done + work.size(); }

  void runUpTo(uint64_t position) {
    for (; done < position; done++) {
      require(!held, "a wait for a stream that is held");
      work.front()();
      work.pop_front();
    }
  }
};

struct Context {
  int device;
  size_t usedBytes = 0;
  std::deque<Stream> streams;  // The default one is first.
  unsigned peers = 0;          // A bit for each device whose memory it has been given access to.
  bool hasSeenProgress = false;
  int64_t waits = 0;  // How often the host has seen an event pass, and then queued more work.

  Context(int device) : device(device) { streams.emplace_back(this); }
};

struct Event {
  Context* context;
  Stream* stream = nullptr;
  uint64_t position = 0;
};

// A buffer as other processes find it. It fills an IPC handle.
struct Export {
  pid_t pid;
  int descriptor;
  ino_t inode;
  size_t size;
  int device;
  char padding[36];

  std::string path() const {
    return "/proc/" + std::to_string(pid) + "/fd/" + std::to_string(descriptor);
  }

  bool isAlive() const {
    struct stat status;
    return stat(path().c_str(), &status) == 0 && status.st_ino == inode;
  }
};
static_assert(sizeof(Export) == 64);

struct Region {
  enum Kind { OWN, PINNED, IMPORTED } kind;
  Context* context;
  char* address;
  char* bytes;
  Export source;
  bool exported = false;
  int opens = 1;
};

inline std::map<const char*, Region>& regions = *new std::map<const char*, Region>;

// Returns the region that holds all of a range, or null.
inline Region* regionOf(const char* address, size_t length = 1) {
  auto after = regions.upper_bound(address);
  if (after == regions.begin()) return nullptr;
  Region& region = (--after)->second;
  return address + length <= region.address + region.source.size ? &region : nullptr;
}

// Returns where the host finds the bytes at a device address.
inline char* bytesAt(const char* address, size_t length) {
  Region* region = regionOf(address, length);
  require(region, "work on memory that is freed, or beyond its end");
  return region->bytes + (address - region->address);
}
