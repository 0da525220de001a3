package io.muster.core.internal;

import java.io.File;
import java.io.IOException;
import java.io.RandomAccessFile;
import java.nio.file.Path;

/**
 * Tells a launcher that restarts ranks, or lets them leave, whether a process has been a member of
 * its group. The process keeps a file, named by its id, in a folder that the launcher names. Other
 * processes keep none.
 */
public final class MembershipFile {
  /** The variable that names the folder. It is not for users. */
  public static final String FOLDER_VARIABLE = "MUSTER_INTERNAL_MEMBERSHIP_FOLDER";

  /** How far a process has come. The file's length is the ordinal, so it is never half written. */
  public enum Stage {
    /** It has never been a member. */
    OUTSIDE,
    MEMBER,
    /** It was a member, and has closed its group. */
    CLOSED
  }

  private MembershipFile() {}

  /** Records this process's stage, if a launcher has asked for that. */
  public static void record(Stage stage) {
    String folder = System.getenv(FOLDER_VARIABLE);
    if (folder != null) {
      try (RandomAccessFile file =
          new RandomAccessFile(of(Path.of(folder), ProcessHandle.current().pid()), "rw")) {
        file.setLength(stage.ordinal());
      } catch (IOException e) {
        Log.debug("Could not tell the launcher.", e);
      }
    }
  }

  /** Returns the stage of a process. */
  public static Stage read(Path folder, long pid) {
    return Stage.values()[Math.clamp(of(folder, pid).length(), 0, Stage.CLOSED.ordinal())];
  }

  /** Returns the file of a process. */
  public static File of(Path folder, long pid) {
    return folder.resolve(Long.toString(pid)).toFile();
  }
}
