package io.muster.core.reduce;

/** The JDK's module of the Vector API, which a JVM has only if it is asked to. */
final class Incubator {
  private static final String MODULE = "jdk.incubator.vector";

  private Incubator() {}

  /**
   * Returns whether the JVM has the module, or could add it now. A JVM that starts with it cannot
   * use linked classes from an ahead-of-time cache. So the launcher's ranks start without, but may
   * call what the JDK uses to add the modules of its own agents.
   */
  static boolean load() {
    if (ModuleLayer.boot().findModule(MODULE).isPresent()) {
      return true;
    }
    try {
      Class.forName("jdk.internal.module.Modules")
          .getMethod("loadModule", String.class)
          .invoke(null, MODULE);
      return true;
    } catch (ReflectiveOperationException notAllowed) {
      return false;
    }
  }
}
