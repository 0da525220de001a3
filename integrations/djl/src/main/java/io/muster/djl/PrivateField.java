package io.muster.djl;

import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;

/**
 * A private field of a DJL object. It is looked up on construction, so that an incompatible version
 * of DJL fails early.
 */
final class PrivateField<T> {
  private final Object owner;
  private final VarHandle field;

  PrivateField(Object owner, Class<?> declarer, String name) {
    this.owner = owner;
    try {
      field =
          MethodHandles.privateLookupIn(declarer, MethodHandles.lookup())
              .unreflectVarHandle(declarer.getDeclaredField(name));
    } catch (ReflectiveOperationException e) {
      throw new IllegalStateException(
          "Cannot reach %s.%s, which must be alike on all ranks. Use DJL 0.36, on the class path."
              .formatted(declarer.getName(), name),
          e);
    }
  }

  @SuppressWarnings("unchecked") // The caller knows the field.
  T get() {
    return (T) field.get(owner);
  }

  void set(T value) {
    field.set(owner, value);
  }
}
