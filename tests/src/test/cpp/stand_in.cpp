// A libcuda.so.1 for tests on machines without a GPU: the functions that Muster and its tests call,
// on the devices of model.h. It says nothing about a GPU's speed.

#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>

#include <algorithm>
#include <mutex>
#include <random>
#include <utility>
#include <vector>

#include "reduce.cu"
#include "model.h"

enum Result {
  SUCCESS = 0,
  INVALID_VALUE = 1,
  OUT_OF_MEMORY = 2,
  NO_DEVICE = 100,
  INVALID_CONTEXT = 201,
  PEER_ACCESS_UNSUPPORTED = 217,
  INVALID_HANDLE = 400,
  NOT_FOUND = 500,
  NOT_READY = 600,
  PEER_ACCESS_ALREADY_ENABLED = 704,
  UNKNOWN = 999,
};

static std::recursive_mutex& mutex = *new std::recursive_mutex;
static Context* const primaries = new Context[DEVICES]{{0}, {1}, {2}};
static thread_local std::vector<Context*> stack;
static thread_local Stream* perThreadStreams[DEVICES];
static thread_local int captureMode;
static std::minstd_rand dice;

// What the tests have asked for.
static int failingDevice, callsToFailure;
static int copiesToDeath;
static bool deadMemoryIsRefused = true;

#define API extern "C" Result

// Begins a call that needs a current context.
#define ENTER                                  \
  std::lock_guard lock(mutex);                 \
  if (stack.empty()) return INVALID_CONTEXT;   \
  Context* context = stack.back();             \
  if (context->device == failingDevice && callsToFailure > 0 && --callsToFailure == 0) return UNKNOWN

static Stream* resolve(Stream* stream, Context* context) {
  if (uintptr_t(stream) == 2) {
    Stream*& own = perThreadStreams[context->device];
    return own ? own : own = &context->streams.emplace_back(context);
  }
  return uintptr_t(stream) < 2 ? &context->streams.front() : stream;
}

// Begins one that names a stream. 0 and 1 mean the default one, and 2 the calling thread's.
#define ENTER_STREAM                 \
  ENTER;                             \
  stream = resolve(stream, context); \
  if (stream->context != context) return INVALID_HANDLE

static void enqueue(Stream* stream, std::function<void()> work) {
  stream->context->waits += std::exchange(stream->context->hasSeenProgress, false);
  stream->work.push_back(work);
}

template <typename T, typename V>
static Result give(T* out, V value) {
  *out = value;
  return SUCCESS;
}

// Devices and contexts

API cuInit(unsigned) {
  const char* visible = getenv("CUDA_VISIBLE_DEVICES");
  return visible && !*visible ? NO_DEVICE : SUCCESS;
}
API cuDriverGetVersion(int* version) { return give(version, 12000); }
API cuDeviceGetCount(int* count) {
  const char* visible = getenv("CUDA_VISIBLE_DEVICES");
  return give(count, visible ? 1 + std::ranges::count(std::string(visible), ',') : DEVICES);
}
API cuDeviceCanAccessPeer(int* can, int device, int peer) {
  return give(can, device != LONE_DEVICE && peer != LONE_DEVICE);
}
API cuCtxEnablePeerAccess(Context* peer, unsigned) {
  ENTER;
  if (context->peers & 1 << peer->device) return PEER_ACCESS_ALREADY_ENABLED;
  return give(&context->peers, context->peers | 1 << peer->device);
}
API cuThreadExchangeStreamCaptureMode(int* mode) {
  std::swap(*mode, captureMode);
  return SUCCESS;
}
API cuDeviceGet(int* device, int ordinal) { return give(device, ordinal); }
API cuDeviceGetName(char* name, int length, int) {
  snprintf(name, length, "stand-in, not a GPU");
  return SUCCESS;
}
API cuDevicePrimaryCtxRetain(Context** context, int device) {
  return give(context, &primaries[device]);
}
API cuCtxPushCurrent_v2(Context* context) {
  stack.push_back(context);
  return SUCCESS;
}
API cuCtxCreate_v2(Context** context, unsigned, int device) {
  return cuCtxPushCurrent_v2(*context = new Context{device});
}
API cuCtxDestroy_v2(Context* context) {
  std::erase(stack, context);
  return SUCCESS;
}
API cuCtxPopCurrent_v2(Context** context) {
  if (stack.empty()) return INVALID_CONTEXT;
  *context = stack.back();
  stack.pop_back();
  return SUCCESS;
}
API cuCtxGetCurrent(Context** context) {
  return give(context, stack.empty() ? nullptr : stack.back());
}
API cuCtxSynchronize() {
  ENTER;
  for (Stream& stream : context->streams) stream.runUpTo(stream.end());
  return SUCCESS;
}

// Memory

static char* map(size_t size, int protection, int descriptor) {
  int flags = descriptor < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED;
  void* address = mmap(nullptr, size, protection, flags, descriptor, 0);
  require(address != MAP_FAILED, "mmap failed");
  return static_cast<char*>(address);
}

static Region& addRegion(Region::Kind kind, Context* context, Export source, int descriptor) {
  char* bytes = map(source.size, PROT_READ | PROT_WRITE, descriptor);
  char* address = kind == Region::PINNED ? bytes : map(source.size, PROT_NONE, -1);
  return regions[address] = {kind, context, address, bytes, source};
}

static Result removeRegion(Region::Kind kind, char* address) {
  if (stack.empty()) return INVALID_CONTEXT;
  // Freeing waits for the whole device, and meanwhile holds up the calls of all other threads.
  std::lock_guard lock(mutex);
  while (std::ranges::any_of(stack.back()->streams, [](Stream& stream) { return stream.held.load(); })) usleep(1000);
  auto found = regions.find(address);
  if (found == regions.end() || found->second.kind != kind) return INVALID_VALUE;
  Region& region = found->second;
  require(!region.exported, "a buffer is freed that another process may have mapped");
  if (--region.opens > 0) return SUCCESS;
  munmap(region.bytes, region.source.size);  // The device address stays taken, and faults.
  if (kind == Region::OWN) {
    close(region.source.descriptor);
    region.context->usedBytes -= region.source.size;
  }
  regions.erase(found);
  return SUCCESS;
}

API cuMemAlloc_v2(char** address, size_t size) {
  ENTER;
  if (size == 0) return INVALID_VALUE;
  if (size > DEVICE_BYTES - context->usedBytes) return OUT_OF_MEMORY;
  context->usedBytes += size;
  int descriptor = memfd_create("stand-in", MFD_CLOEXEC);
  struct stat status;
  require(ftruncate(descriptor, size) == 0 && fstat(descriptor, &status) == 0, "memfd failed");
  Export source{getpid(), descriptor, status.st_ino, size, context->device, {}};
  Region& region = addRegion(Region::OWN, context, source, descriptor);
  memset(region.bytes, 0xa5, std::min<size_t>(size, 4096));
  return give(address, region.address);
}
API cuMemHostAlloc(char** address, size_t size, unsigned) {
  ENTER;
  return give(address, addRegion(Region::PINNED, context, {.size = size}, -1).address);
}
API cuMemHostRegister_v2(char* address, size_t size, unsigned) {
  ENTER;
  if (regionOf(address) || regionOf(address + size - 1)) return INVALID_VALUE;
  return give(&regions[address], Region{Region::PINNED, context, address, address, {.size = size}});
}
API cuMemHostUnregister(char* address) {
  ENTER;
  return regions.erase(address) ? SUCCESS : INVALID_VALUE;
}
API cuMemFree_v2(char* address) { return removeRegion(Region::OWN, address); }
API cuMemFreeHost(char* address) { return removeRegion(Region::PINNED, address); }
API cuMemGetInfo_v2(size_t* free, size_t* total) {
  ENTER;
  *total = DEVICE_BYTES;
  return give(free, DEVICE_BYTES - context->usedBytes);
}
API cuMemGetAddressRange_v2(char** base, size_t* size, char* address) {
  ENTER;
  Region* region = regionOf(address);
  if (!region) return NOT_FOUND;
  *base = region->address;
  return give(size, region->source.size);
}
API cuPointerGetAttributes(unsigned count, int* attributes, void** values, char* address) {
  ENTER;
  Region* region = regionOf(address);
  for (unsigned i = 0; region && i < count; i++) {
    switch (attributes[i]) {
      case 1: give((Context**)values[i], region->context); break;
      case 2: give((int*)values[i], region->kind == Region::PINNED ? 1 : 2); break;
      case 9: give((int*)values[i], region->context->device); break;
      case 11: give((char**)values[i], region->address); break;
      case 12: give((size_t*)values[i], region->source.size); break;
      default: return INVALID_VALUE;
    }
  }
  return SUCCESS;
}

// Memory of other processes

API cuIpcGetMemHandle(Export* handle, char* address) {
  ENTER;
  Region* region = regionOf(address);
  if (!region || region->kind != Region::OWN) return INVALID_VALUE;
  region->exported = true;
  return give(handle, region->source);
}
API cuIpcOpenMemHandle_v2(char** address, Export handle, unsigned) {
  ENTER;
  if (handle.pid == getpid()) return INVALID_CONTEXT;
  if ((handle.device == LONE_DEVICE) != (context->device == LONE_DEVICE)) {
    return PEER_ACCESS_UNSUPPORTED;
  }
  for (auto& [_, region] : regions) {
    if (region.context == context && region.source.inode == handle.inode) {
      region.opens++;
      return give(address, region.address);
    }
  }
  int descriptor = handle.isAlive() ? open(handle.path().c_str(), O_RDWR | O_CLOEXEC) : -1;
  if (descriptor < 0) return INVALID_HANDLE;
  *address = addRegion(Region::IMPORTED, context, handle, descriptor).address;
  close(descriptor);
  return SUCCESS;
}
API cuIpcCloseMemHandle(char* address) { return removeRegion(Region::IMPORTED, address); }

// Streams and events

API cuCtxGetStreamPriorityRange(int* least, int* greatest) {
  ENTER;
  *least = 0;
  return give(greatest, -5);
}
API cuStreamCreateWithPriority(Stream** stream, unsigned flags, int) {
  ENTER;
  require(flags == 1, "a stream that would wait for the default one");
  return give(stream, &context->streams.emplace_back(context));
}
API cuStreamGetCtx(Stream* stream, Context** owner) {
  ENTER;
  return give(owner, uintptr_t(stream) <= 2 ? context : stream->context);
}
API cuStreamSynchronize(Stream* stream) {
  ENTER_STREAM;
  stream->runUpTo(stream->end());
  return SUCCESS;
}
API cuEventCreate(Event** event, unsigned) {
  ENTER;
  return give(event, new Event{context});
}
API cuEventRecord(Event* event, Stream* stream) {
  ENTER_STREAM;
  if (event->context != context) return INVALID_HANDLE;
  return give(event, Event{context, stream, stream->end()});
}
API cuEventQuery(Event* event) {
  ENTER;
  Stream* stream = event->stream;
  require(captureMode == 2, "a query that CUDA forbids while another thread captures a graph");
  if (!stream || stream->done >= event->position) return give(&context->hasSeenProgress, true);
  if (!stream->held && dice() % 3 == 0) stream->runUpTo(stream->done + 1);
  return NOT_READY;
}
API cuStreamWaitEvent(Stream* stream, Event* event, unsigned) {
  ENTER_STREAM;
  stream->work.push_back([at = *event] { at.stream->runUpTo(at.position); });
  return SUCCESS;
}
API cuEventSynchronize(Event* event) {
  ENTER;
  if (event->stream) event->stream->runUpTo(event->position);
  return SUCCESS;
}

// Work

static bool isOfTheDead(const Region* region) {
  return region && region->kind == Region::IMPORTED && !region->source.isAlive();
}

static Result copy(char* target, char* source, size_t length, Stream* stream, bool isPeerCopy) {
  ENTER_STREAM;
  Region* from = regionOf(source, length);
  Region* to = regionOf(target, length);
  if (!from || !to) return INVALID_VALUE;
  if (from->kind == Region::OWN && to->kind == Region::OWN && from->context != to->context) {
    int source = from->context->device;
    require(isPeerCopy, "a plain copy between devices");
    require(source == LONE_DEVICE || context->device == LONE_DEVICE || context->peers >> source & 1,
            "a copy through the host between devices that could have peer access");
  }
  require(to->kind != Region::IMPORTED, "a write to another process's memory");
  require(target + length <= source || source + length <= target, "a copy onto itself");
  if (from->kind == Region::IMPORTED && copiesToDeath > 0 && --copiesToDeath == 0) {
    kill(from->source.pid, SIGKILL);
    while (from->source.isAlive()) usleep(100);
  }
  if (deadMemoryIsRefused && isOfTheDead(from)) return INVALID_VALUE;
  enqueue(stream, [=] {
    memcpy(bytesAt(target, length), bytesAt(source, length), length);
    if (isOfTheDead(regionOf(source))) memset(bytesAt(target, length), 0xdb, length);
  });
  return SUCCESS;
}
API cuMemcpyAsync(char* target, char* source, size_t length, Stream* stream) {
  return copy(target, source, length, stream, false);
}
API cuMemcpyPeerAsync(char* target, Context*, char* source, Context*, size_t length, Stream* stream) {
  return copy(target, source, length, stream, true);
}
API cuMemsetD8Async(char* target, unsigned char value, size_t length, Stream* stream) {
  ENTER_STREAM;
  if (!regionOf(target, length)) return INVALID_VALUE;
  enqueue(stream, [=] { memset(bytesAt(target, length), value, length); });
  return SUCCESS;
}

struct Module {
  Context* context;
  std::string ptx;
};

struct Function {
  Context* context;
  void (*kernel)(ReduceArgs);
  size_t elementBytes;
};

API cuModuleLoadDataEx(Module** module, const char* image, unsigned, void*, void*) {
  ENTER;
  return give(module, new Module{context, image});
}
API cuModuleGetFunction(Function** function, Module* module, const char* name) {
  ENTER;
  std::string text = name;
  void* kernel = dlsym(dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD), name);
  if (!kernel || module->ptx.find(".entry " + text + "(") == text.npos) return NOT_FOUND;
  size_t digits = text.find_first_of("0123456789");
  size_t elementBytes = digits == text.npos ? 1 : atoi(name + digits) / 8;
  return give(function, new Function{module->context, (void (*)(ReduceArgs))kernel, elementBytes});
}

static char* operand(Context* context, const char* address, size_t length) {
  char* bytes = bytesAt(address, length);
  Region* region = regionOf(address);
  require(region->kind == Region::OWN && region->context == context, "a kernel on foreign memory");
  return bytes;
}

API cuLaunchKernel(Function* function, unsigned blocks, unsigned, unsigned, unsigned threads,
                   unsigned, unsigned, unsigned, Stream* stream, ReduceArgs** parameters, void**) {
  ENTER_STREAM;
  if (function->context != context) return INVALID_HANDLE;
  if (blocks == 0 || threads == 0 || threads > 1024) return INVALID_VALUE;
  enqueue(stream, [=, args = *parameters[0]]() mutable {
    size_t length = args.count * function->elementBytes;
    args.out = operand(context, args.out, length);
    args.own = operand(context, args.own, length);
    args.rows = operand(context, args.rows, (args.ranks - 2) * args.rowBytes + length);
    gridDim.x = blocks;
    blockDim.x = threads;
    for (blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++) {
      for (threadIdx.x = 0; threadIdx.x < threads; threadIdx.x++) function->kernel(args);
    }
  });
  return SUCCESS;
}

// For the tests, which StandIn.java describes. Each takes two numbers and returns one.

#define HOOK(name, first, second) extern "C" int64_t standIn##name(int64_t first, int64_t second)

HOOK(Hold, stream, held) { return reinterpret_cast<Stream*>(stream)->held = held; }
HOOK(TakeWaits, device, ) {
  std::lock_guard lock(mutex);
  Context& context = primaries[device];
  return std::exchange(context.waits, 0) + std::exchange(context.hasSeenProgress, false);
}
HOOK(FailCall, device, calls) {
  std::lock_guard lock(mutex);
  failingDevice = device;
  return std::exchange(callsToFailure, calls);
}
HOOK(KillExporter, copies, refused) {
  std::lock_guard lock(mutex);
  deadMemoryIsRefused = refused;
  return copiesToDeath = copies;
}
HOOK(Count, kind, ) {
  std::lock_guard lock(mutex);
  int64_t count = 0;
  for (auto& [_, region] : regions) count += region.kind == kind && !region.exported;
  return count;
}
