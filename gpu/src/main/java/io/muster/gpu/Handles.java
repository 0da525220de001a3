package io.muster.gpu;

import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import jcuda.NativePointerObject;
import jcuda.Pointer;
import jcuda.driver.CUdeviceptr;
import jcuda.driver.CUipcMemHandle;
import jcuda.driver.CUstream;
import org.jspecify.annotations.Nullable;

/** The raw values behind JCuda's objects, which it does not make public. */
final class Handles {
  private static final VarHandle VALUE =
      field(NativePointerObject.class, "nativePointer", long.class);
  private static final VarHandle OFFSET = field(Pointer.class, "byteOffset", long.class);
  private static final VarHandle IPC_BYTES = field(CUipcMemHandle.class, "reserved", byte[].class);

  private Handles() {}

  private static VarHandle field(Class<?> owner, String name, Class<?> type) {
    try {
      return MethodHandles.privateLookupIn(owner, MethodHandles.lookup())
          .findVarHandle(owner, name, type);
    } catch (ReflectiveOperationException e) {
      throw new LinkageError("This version of JCuda is not one that Muster knows.", e);
    }
  }

  /** Returns the value of a handle. JCuda takes null for zero. */
  static long of(@Nullable NativePointerObject handle) {
    return handle == null ? 0 : (long) VALUE.get(handle);
  }

  static long addressOf(@Nullable Pointer pointer) {
    return pointer == null ? 0 : of(pointer) + (long) OFFSET.get(pointer);
  }

  /** Returns a pointer to an address, on a device or on the host. */
  static CUdeviceptr pointer(long address) {
    CUdeviceptr pointer = new CUdeviceptr();
    VALUE.set(pointer, address);
    return pointer;
  }

  static CUstream stream(long value) {
    CUstream stream = new CUstream();
    VALUE.set(stream, value);
    return stream;
  }

  /** Returns the handle's own array. */
  static byte[] bytesOf(CUipcMemHandle handle) {
    return (byte[]) IPC_BYTES.get(handle);
  }
}
