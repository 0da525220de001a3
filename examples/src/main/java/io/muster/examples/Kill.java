package io.muster.examples;

import java.io.IOException;

/** Causes the crash that the examples recover from. */
final class Kill {
  private Kill() {}

  /** Ends this process as a crash would: no shutdown hook runs, and no peer is told. */
  static void thisProcess(String when) throws IOException, InterruptedException {
    System.out.println(when + ": sending myself SIGKILL");
    new ProcessBuilder("/bin/sh", "-c", "kill -KILL " + ProcessHandle.current().pid())
        .start()
        .waitFor();
  }
}
