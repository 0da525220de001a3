package io.muster.djl;

import java.lang.reflect.Field;
import org.jspecify.annotations.Nullable;

/** A private field of one of DJL's objects, or of an optimizer. */
final class PrivateField<T extends @Nullable Object> {
  private final Object owner;
  private final Field field;

  PrivateField(Object owner, Field field) {
    this.owner = owner;
    this.field = field;
    if (!field.trySetAccessible()) {
      throw unreachable(field.getDeclaringClass(), field.getName(), null);
    }
  }

  /** Looks the field up at once, so that an incompatible version of DJL fails early. */
  static <T> PrivateField<T> of(Object owner, Class<?> declarer, String name) {
    try {
      return new PrivateField<>(owner, declarer.getDeclaredField(name));
    } catch (NoSuchFieldException e) {
      throw unreachable(declarer, name, e);
    }
  }

  private static IllegalStateException unreachable(
      Class<?> declarer, String name, @Nullable Exception cause) {
    return new IllegalStateException(
        "Cannot reach %s.%s, which must be alike on all ranks. Use DJL 0.36, on the class path."
            .formatted(declarer.getName(), name),
        cause);
  }

  @SuppressWarnings("unchecked") // The caller knows the field.
  T get() {
    try {
      return (T) field.get(owner);
    } catch (IllegalAccessException e) {
      throw unreachable(field.getDeclaringClass(), field.getName(), e);
    }
  }

  void set(T value) {
    try {
      field.set(owner, value);
    } catch (IllegalAccessException e) {
      throw unreachable(field.getDeclaringClass(), field.getName(), e);
    }
  }
}
